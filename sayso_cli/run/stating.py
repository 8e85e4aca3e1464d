"""What `sayso run` tells the approver about a command. Nothing of the environment is in it."""

import os
import shutil
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sayso.agent.local_flow import Statement
from sayso.errors import Invalid
from sayso.formats.display import Show
from sayso.formats.revision import MAX_SUMMARY_BYTES, canonical
from sayso.formats.strict_json import Object
from sayso_cli import input_text
from sayso_cli.run import files, quoting

MAX_SHOWN_FILES = 50
MAX_SHOWN_NAME = 255  # characters, which is the longest name that a display takes
MAX_COMMAND_IN_TITLE = 60

_BOUND = "bound_files"
_DISPLAY = {
    "command": Show(kind="code", language="sh"),
    **dict.fromkeys(("words", "directory", "host", "program", _BOUND), Show()),
}


@dataclass(frozen=True)
class Job:
    """A command with the files that its approval covers, as the command line names them."""

    type: str
    title: str | None
    words: Sequence[str]
    shown: Sequence[str]
    bound: Sequence[str]

    def program(self) -> str:
        """Return the file that the first word names, or raise `Invalid`."""
        first = self.words[0]
        if found := shutil.which(first):
            return found
        advice = " For a line of shell, write: -- sh -c 'LINE'" if " " in first else ""
        if "/" not in first:
            raise Invalid(f"There is no command {quoting.word(first)} in PATH.{advice}")
        cause = "is not an executable file" if os.path.exists(first) else "does not exist"
        raise Invalid(f"{quoting.name(first)} {cause}.{advice}")

    def state(self) -> Statement:
        """Read the files, and describe the job as it is at this moment."""
        command = " ".join(quoted := [quoting.word(each) for each in self.words])
        place = {
            "program": quoting.name(_absolute(self.program())),
            "directory": quoting.name(_directory()),
            "host": quoting.name(socket.gethostname()),
        }
        terms: Object = {"command": command, **place}
        if not command.isascii():  # some letters look like the quotation marks between two words
            terms["words"] = quoted
        shown, shows, hashes = self._read_files()
        terms |= shown | ({_BOUND: hashes} if hashes else {})
        summary = {"command": command, **place}
        return Statement(
            type=self.type,
            title=self.title or _title(command),
            summary=summary if len(canonical(summary)) <= MAX_SUMMARY_BYTES else place,
            terms=terms,
            display={name: show for name, show in (_DISPLAY | shows).items() if name in terms},
            series=list(place.values()),
        )

    def check_unchanged(self, approved: Statement) -> None:
        """Raise `Invalid` unless the files, the program and the place are still those approved."""
        then, now = approved.terms, self.state().terms
        if now != then:
            changed = {
                *_differing(then, now),
                *_differing(then.get(_BOUND, {}), now.get(_BOUND, {})),
            }
            names = ", ".join(sorted(changed - {_BOUND}))
            raise Invalid(f"This has changed since approval was asked for: {names}.")

    def _read_files(self) -> tuple[dict[str, str], dict[str, Show], dict[str, str]]:
        """Return the shown files' texts, how to draw them, and the bound files' hashes."""
        if len(self.shown) > MAX_SHOWN_FILES:
            raise Invalid(f"At most {MAX_SHOWN_FILES} files can be shown.")
        texts, shows = {}, {}
        hashes = {files.label(path): files.hash_of(path) for path in self.bound}
        for path in self.shown:
            if len(name := files.label(path)) > MAX_SHOWN_NAME:
                raise Invalid(f"A shown file's path has at most {MAX_SHOWN_NAME} characters.")
            exact = files.text_of(path)
            texts[name] = input_text.without_bom(exact)
            shows[name] = files.how_to_show(path, texts[name])
            if texts[name] != exact:  # the approval covers the byte order mark all the same
                hashes[name] = files.hash_of_text(exact)
        return texts, shows, hashes


def _differing(one: Mapping[str, object], other: Mapping[str, object]) -> list[str]:
    return [name for name in {*one, *other} if one.get(name) != other.get(name)]


def _directory() -> str:
    try:
        return os.getcwd()
    except OSError as fault:
        raise Invalid(f"The current directory cannot be found: {fault.strerror}.") from None


def _absolute(program: str) -> str:
    """Resolve the program's folder, but not its own name, by which many programs know their job."""
    folder, name = os.path.split(os.path.join(_directory(), program))
    return os.path.join(os.path.realpath(folder), name)


def _title(command: str) -> str:
    """Return a title with the whole command or none of it, since a part could mislead."""
    is_short = len(command) <= MAX_COMMAND_IN_TITLE and command.isprintable()
    return f"Run {command}" if is_short else "Run a command"
