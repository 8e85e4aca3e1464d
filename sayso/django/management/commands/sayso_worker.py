"""`manage.py sayso_worker`."""

import asyncio
from contextlib import nullcontext
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from sqlalchemy.exc import DBAPIError

from sayso.django.loading import declared_guard
from sayso.errors import ConfigError
from sayso.formats.problems import Problem
from sayso.guard.stores.stopwatch import Stalled
from sayso.stopping import until_signalled
from sayso.storage.failures import cause_of


class Command(BaseCommand):
    help = "Runs the guard's worker until it is stopped. Several may run at once."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--once", action="store_true", help="Do what is due, and exit.")

    def handle(self, *_: object, once: bool, **__: Any) -> None:
        try:
            # With --once, `call_command` may run this in a thread, which can set no handler.
            with nullcontext() if once else until_signalled():
                asyncio.run(self._work(once))
        except (ConfigError, Problem) as fault:
            raise CommandError(str(fault)) from None
        except (DBAPIError, Stalled) as failure:
            raise CommandError(f"The database cannot be used: {cause_of(failure)}") from None

    async def _work(self, once: bool) -> None:
        guard = await asyncio.to_thread(declared_guard)  # an import may use the ORM
        try:
            await guard.migrate()  # on Django, this only checks the tables
            if once:
                await guard.work_once()
            else:
                self.stdout.write("Working. Ctrl-C stops it.")
                self.stdout.flush()
                await guard.work()
        finally:
            await guard.close()
