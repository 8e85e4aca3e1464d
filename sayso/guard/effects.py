"""Step 7: the outside call, after the commit.

Only a first attempt is known not to have had an effect. Every later one looks before it sends.
"""

import asyncio
import inspect
import logging
from collections.abc import Callable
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
        await (effect.send() if message.attempts == 1 else effect.reconcile())


@dataclass(frozen=True)
class _Effect:
    runtime: Runtime
    trail: Trail
    action: Action
    run: Run

    async def send(self) -> None:
        try:
            result = await self._call("send")
        except Refuse as refusal:
            await self._record("failed", {"detail": refusal.detail})
        except Exception as failure:
            await self._record("unconfirmed")
            raise self._no_answer("send", failure) from None
        else:
            await self._record("executed", result)

    async def reconcile(self) -> None:
        await self._record("unconfirmed")  # after a crash it still reads `executing`
        can_look = self.action.optional_hook("find") is not None
        try:
            found = await self._call("find") if can_look else None
        except Exception as failure:
            raise self._no_answer("find", failure) from None
        if found is not None and found is not False:
            await self._record("executed", None if found is True else found)
        elif self.action.deduplicated:
            await self.send()
        else:  # the first call may yet arrive, and a second would then act twice
            advice = f"{self.run.id} is unconfirmed, and only a person can say what happened."
            raise Retry(advice) if can_look else GiveUp(advice)

    async def _call(self, name: str) -> Any:
        hook: Callable[[Run], Any] = getattr(self.action.hooks, name)
        async with asyncio.timeout(self.action.timeout):
            if inspect.iscoroutinefunction(hook):
                return await hook(self.run)
            return await asyncio.to_thread(hook, self.run)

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
