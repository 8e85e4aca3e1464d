"""The `sayso` script. A hook runs before every tool call, so it does not wait for click to load."""

import sys


def main() -> None:
    if sys.argv[1:2] == ["hook"] and not {"-h", "--help"} & set(sys.argv[2:4]):
        _hook(sys.argv[2:])
        return
    if sys.argv[1:2] == ["run"]:
        _load_run()
    from sayso_cli.main import main as commands

    commands()


def _load_run() -> None:
    from sayso_cli.run import DID_NOT_RUN

    try:
        import sayso_cli.commands.run  # noqa: F401
    except Exception as failure:  # Python would exit with 1, which could be the command's status
        print(f"sayso: Not started. Sayso cannot be loaded: {failure!r}", file=sys.stderr)
        sys.exit(DID_NOT_RUN)


def _hook(arguments: list[str]) -> None:
    try:
        from sayso_cli.hook.process import run

        run(arguments)
    except BaseException as failure:
        # Python would exit with 1, which most hosts take for "go on". All of them block on 2.
        try:
            print(f"Stop. Sayso's hook cannot start: {failure!r}. Tell the user.", file=sys.stderr)
        finally:
            sys.exit(2)


if __name__ == "__main__":
    main()
