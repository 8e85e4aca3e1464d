"""A small process beside the command, which tells whom a signal was sent to.

Ctrl-C, and a CI runner that cancels a job, signal the whole process group. The command has then had
the signal already, and to Terraform a second one means "stop without saving". Nothing in a signal
says whether it went to one process or to its group. So the witness stays in the group with its
signals held, and is asked whether it has had the same one.

It also passes on SIGKILL, which `sayso run` cannot: if its input ends, it kills the command.
"""

import os
import subprocess
import sys
from contextlib import suppress

_PROGRAM = """
import os, signal, sys
try:
    while asked := os.read(0, 1):
        if has_had_it := asked[0] in signal.sigpending():
            signal.sigwait(asked)
        os.write(1, bytes([has_had_it]))
finally:
    os.kill(int(sys.argv[1]), signal.SIGKILL)
"""


class Witness:
    """The witness's process. Start it while signals are held, since it inherits the mask.

    The command is running by then, so no failure here may raise. With no witness, every signal is
    passed on.
    """

    def __init__(self, command_pid: int) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        with suppress(OSError):
            self._process = subprocess.Popen(  # noqa: S603 - the program is the constant above
                [os.path.realpath(sys.executable), "-I", "-S", "-c", _PROGRAM, str(command_pid)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                bufsize=0,
            )

    def has_had(self, number: int) -> bool:
        with suppress(OSError):
            if self._process and self._process.stdin and self._process.stdout:
                self._process.stdin.write(bytes([number]))
                return self._process.stdout.read(1) == b"\1"
        return False

    def dismiss(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
