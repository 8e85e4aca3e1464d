"""Step 7: the outside call, after the commit.

Only a first attempt is known not to have had an effect. Every later one looks before it sends.
"""

import asyncio
import inspect
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from sayso.guard import executions, proposals
from sayso.guard.declarations import Action
from sayso.guard.executions import UNSETTLED
from sayso.guard.hooks import Refuse, Run
from sayso.guard.runtime import Runtime
from sayso.guard.store import Step
from sayso.storage.audit import Trail
from sayso.storage.outbox import GiveUp, Message, Retry

log = logging.getLogger("sayso")

# With the outbox's backoff this is about three hours. Then it waits for a person.
MAX_ATTEMPTS = 20

# Started as needed. In asyncio's small shared pool, a call could time out before it was made.
_THREADS = ThreadPoolExecutor(max_workers=1024, thread_name_prefix="sayso-effect")


async def deliver(runtime: Runtime, message: Message) -> None:
    trail = Trail(message.id)

    def load(step: Step) -> _Effect | None:
        execution = executions.get(step, id=message.payload["execution_id"])
        proposal = proposals.get(step, execution.proposal_id)
        trail.approval_id, trail.client_id = execution.approval_id, proposal.revision.executor
        action = runtime.actions[proposal.revision.type]
        effect = _Effect(runtime, trail, action, execution.as_run(proposal))
        return effect if proposal.status in UNSETTLED else None

    if effect := await runtime.step(trail, load):
        await (effect.send(is_first=True) if message.attempts == 1 else effect.reconcile())


@dataclass(frozen=True)
class _Effect:
    runtime: Runtime
    trail: Trail
    action: Action
    run: Run

    async def send(self, *, is_first: bool) -> None:
        try:
            result = await self._call("send")
        except Refuse as refusal:
            # "Already done" is a refusal too, so a second one proves nothing about the first.
            if not is_first and not self._can_look:
                raise self._needs_a_person() from None
            if not is_first and await self._found():
                return
            await self._record("failed", {"detail": refusal.detail})
        except Exception as failure:
            await self._record("unconfirmed")
            raise self._no_answer("send", failure) from None
        else:
            await self._record("executed", result)

    async def reconcile(self) -> None:
        await self._record("unconfirmed")  # after a crash it still reads `executing`
        if self._can_look and await self._found():
            return
        if not self.action.deduplicated:  # the first call may yet arrive, and act beside a second
            raise self._needs_a_person()
        await self.send(is_first=False)

    @property
    def _can_look(self) -> bool:
        return self.action.optional_hook("find") is not None

    async def _found(self) -> bool:
        """Whether the other side has it. An empty answer, such as no search hits, is a no."""
        try:
            found = await self._call("find")
        except Exception as failure:
            raise self._no_answer("find", failure) from None
        if found:
            await self._record("executed", None if found is True else found)
        return bool(found)

    def _needs_a_person(self) -> Exception:
        advice = f"{self.run.id} is unconfirmed, and only a person can say what happened."
        return Retry(advice) if self._can_look else GiveUp(advice)

    async def _call(self, name: str) -> Any:
        hook: Callable[[Run], Any] = getattr(self.action.hooks, name)
        async with asyncio.timeout(self.action.timeout):
            if inspect.iscoroutinefunction(hook):
                return await hook(self.run)
            return await asyncio.get_running_loop().run_in_executor(_THREADS, hook, self.run)

    async def _record(self, status: str, result: Any = None) -> None:
        def settle(step: Step) -> None:
            proposal = proposals.get(step, self.run.proposal_id)
            if proposal.status not in UNSETTLED or proposal.status == status:
                return  # another worker was first
            if status == "failed" and (undo := self.action.optional_hook("undo")):
                step.call_hook(undo, self.run)
            executions.settle(step, proposal, self.run.id, status, result)

        await self.runtime.step(self.trail, settle)

    def _no_answer(self, hook: str, failure: Exception) -> Retry:
        # The kind only: an HTTP client's message may hold a URL with a secret in it.
        cause = f"{hook} of {self.run.id} got no answer: {type(failure).__name__}."
        log.warning("%s", cause)
        return Retry(cause)
