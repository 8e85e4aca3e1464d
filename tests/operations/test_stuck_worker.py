"""Stopping `sayso serve --workers` when a worker does not answer its signal."""

import multiprocessing
import os
import signal
import time

from sayso_cli.server import supervisor


def test_it_is_killed_at_the_deadline(monkeypatch, caplog):
    monkeypatch.setattr(supervisor, "STOP_SECONDS", 0.05)
    stuck = multiprocessing.get_context("spawn").Process(target=time.sleep, args=(60,))
    stuck.start()
    os.kill(stuck.pid, signal.SIGSTOP)
    os.waitpid(stuck.pid, os.WUNTRACED)

    try:
        supervisor._stop([stuck], sockets=[])
        assert stuck.exitcode == -signal.SIGKILL and "is killed" in caplog.text
    finally:
        stuck.kill()
