"""One run of the hook. However it ends, a call is let through only on purpose.

Most hosts go on with a call if its hook crashes or times out. So the work is done on another
thread, and the main thread does nothing but wait for a verdict, a signal or the deadline.
"""

import json
import os
import signal
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple, NoReturn

from sayso_cli.hook import calls, options
from sayso_cli.hook.calls import Unusable
from sayso_cli.hook.hosts import HOSTS, Host

BLOCKED = 2  # the exit status on which every host blocks
MAX_REASON = 8000  # characters
_SIGNALS = {"SIGHUP", "SIGINT", "SIGQUIT", "SIGTERM", "SIGALRM", "SIGUSR1", "SIGUSR2", "SIGXCPU"}


class Answer(NamedTuple):
    status: int
    stdout: str
    stderr: str = ""


def run(arguments: Sequence[str]) -> NoReturn:
    """Answer the host on the standard streams, and end the process."""
    hook = Hook(arguments)
    for each in signal.Signals:
        if each.name in _SIGNALS:
            signal.signal(each, lambda number, _: hook.interrupt(signal.Signals(number).name))
    answer = hook.answer(_read_standard_input)
    for descriptor, text in ((1, answer.stdout), (2, answer.stderr)):
        with suppress(OSError), open(descriptor, "wb", closefd=False) as stream:
            stream.write(text.encode(errors="backslashreplace"))
    os._exit(answer.status)  # the other thread may still be waiting for the host or the server


def _read_standard_input() -> bytes:
    """Read to the end, but keep little more than the limit.

    Older releases of Codex go on with a call if they cannot write all of the input.
    """
    kept = bytearray()
    while not os.isatty(0) and (chunk := os.read(0, 1 << 16)):
        if len(kept) <= calls.MAX_BYTES:
            kept += chunk
    return bytes(kept)


class Hook:
    """Finds the answer to one call, by `--wait` and the grace at the latest."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._started = time.monotonic()
        self._arguments = arguments
        self._host: Host | None = HOSTS.get(arguments[0]) if arguments else None
        self._answers: SimpleQueue[Answer] = SimpleQueue()  # a signal handler may put to it
        self._at_the_deadline = self._failure("The host did not send the hook's input in time.")
        self._lock, self._is_late = threading.Lock(), False

    def answer(self, read_input: Callable[[], bytes]) -> Answer:
        def refuse_after_reading() -> Answer:
            read_input()
            return self._at_the_deadline

        try:
            chosen = options.parse(self._arguments)
            if chosen.all("print-settings"):
                from sayso_cli.hook import settings

                return Answer(0, *settings.to_paste(chosen))
        except Unusable as fault:
            if "--print-settings" in self._arguments:  # a person reads this, and not a host
                return Answer(BLOCKED, "", f"{fault}\n")
            self._at_the_deadline = self._failure(str(fault))
            return self._within(0, refuse_after_reading)
        return self._within(chosen.wait, lambda: self._decide(chosen, read_input()))

    def interrupt(self, cause: str) -> None:
        self._answers.put(self._failure(f"The hook was ended by {cause}."))

    def _within(self, wait: float, decide: Callable[[], Answer]) -> Answer:
        def work() -> None:
            try:
                self._answers.put(decide())
            except Unusable as fault:
                self._answers.put(self._failure(str(fault)))
            except BaseException as bug:
                self._answers.put(self._failure(f"The hook failed: {bug!r}."))

        threading.Thread(target=work, name="hook", daemon=True).start()
        try:
            return self._answers.get(timeout=self._left_of(wait + options.GRACE))
        except Empty:
            with self._lock:
                self._is_late = True
                return self._at_the_deadline

    def _decide(self, chosen: options.Options, raw: bytes) -> Answer:
        host = HOSTS[chosen.host]

        def as_answer(objection: str | None) -> Answer:
            return Answer(0, host.no_objection) if objection is None else self._denial(objection)

        def meanwhile(objection: str | None) -> bool:
            with self._lock:
                self._at_the_deadline = as_answer(objection)
                return not self._is_late

        if not options.needs_approval(calls.read(host, raw), chosen):
            return as_answer(None)
        self._at_the_deadline = self._failure("The approval server did not answer in time.")
        from sayso_cli.hook import asking

        return as_answer(asking.objection_to(raw, chosen, self._left_of(chosen.wait), meanwhile))

    def _left_of(self, seconds: float) -> float:
        return max(self._started + seconds - time.monotonic(), 0)

    def _failure(self, cause: str) -> Answer:
        return self._denial(f"Stop. {cause[:1000]} Do not work around it. Tell the user.")

    def _denial(self, reason: str) -> Answer:
        """Deny in both ways, since some hosts read the JSON and some the standard error."""
        reason = reason[:MAX_REASON]
        denial = json.dumps(self._host.denial(reason)) + "\n" if self._host else ""
        return Answer(BLOCKED, denial, reason + "\n")
