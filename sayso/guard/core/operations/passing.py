"""A gateway's `pass_when`: a proposal that is executed at once, as a reversible write.

It is stored and executed as any other, so a repeat finds it and it runs once. But its revision is
never signed, so nobody can be asked about it, and the server hears nothing of it.

Only an action with `RelayedHooks` gets here, and that class is no part of the guard's public API.
"""

from collections.abc import Callable

from sayso.formats.prefer import PASS, preference
from sayso.formats.problems import Problem
from sayso.formats.strict_json import Object
from sayso.guard.core import effects, executions, in_flight, proposals, revisions
from sayso.guard.core.declarations import Action
from sayso.guard.core.executions import Execution
from sayso.guard.core.proposals import Proposal
from sayso.guard.core.request import GuardRequest
from sayso.guard.core.revisions import ProposalInput
from sayso.guard.core.runtime import Runtime
from sayso.guard.core.transaction import Requester, Transaction
from sayso.ids import new_id

StoreProposal = Callable[[Transaction, Runtime, ProposalInput, str | None], Proposal]
Create = Callable[[StoreProposal, Transaction], Proposal]


class WouldPass(Exception):
    """The caller only wanted to know whether the call needs a person, and it does not."""


async def applies(action: Action, request: GuardRequest, body: Object) -> bool:
    """Whether the call plainly meets `pass_when`, and comes from a caller who may use that."""
    relay = action.relay
    if not (relay and relay.may_pass and _caller_may_pass(action, request)):
        return False
    try:
        given = await request.compute(lambda: request.input_for(action, body))
    except Problem:  # `propose` refuses it, unless its key has an outcome already
        return False
    return not given.revises and relay.passes(given.args)  # a correction is the approver's to see


async def run(action: Action, request: GuardRequest, create: Create) -> Proposal:
    """Store the proposal and send its call. `create` first looks for a repeat, and at limits."""
    runtime, execution_id = request.runtime, new_id("ex")
    await request.admission.admit()  # before the server is asked, or anything is stored
    await _check_client_is_enabled(request)
    with runtime.in_flight.place(action.scope, request.credential.party) as place:

        def store(tx: Transaction, _: Runtime, given: ProposalInput, key: str | None) -> Proposal:
            if _preference(request) != "":
                raise WouldPass
            place.check()
            return _store_and_begin(tx, request, given, key, execution_id)

        def begin(tx: Transaction) -> tuple[Proposal, Execution]:
            return create(store, tx), executions.get(tx, execution_id)

        (proposal, execution), messages = await runtime.commit(
            request.audit_context, begin, requester=Requester(request.credential.party)
        )
        begun = effects.Begun(proposal, execution, messages)
        seconds = in_flight.seconds_to_hold(request.http, request.body)
        await effects.send_in_flight(runtime, action, begun, place, seconds)
    return await request.transact(lambda tx: proposals.lock_and_expire(tx, proposal.id))


def _caller_may_pass(action: Action, request: GuardRequest) -> bool:
    """Whether the caller executes what it proposes, and will not say that a person approved.

    A caller for whom another client executes must never execute anything by itself.
    """
    executes_itself = action.executor is None and request.credential.connector is None
    return executes_itself and _preference(request) is not None


def _preference(request: GuardRequest) -> str | None:
    return (preference(request.http.header_values("Prefer"), PASS) or {}).get(PASS)


async def _check_client_is_enabled(request: GuardRequest) -> None:
    """Ask the server, because no claim follows, and the kill switch must stop a write at once."""
    if not await request.runtime.issuer_client.is_active(request.credential.presented):
        raise Problem("invalid-token", "The authorization server does not accept it.")


def _store_and_begin(
    tx: Transaction,
    request: GuardRequest,
    given: ProposalInput,
    key_hash: str | None,
    execution_id: str,
) -> Proposal:
    """Store the proposal with its execution, and the outbox message that sends it."""
    action = given.action
    proposal = revisions.create_proposal(tx, request.runtime, given, key_hash, passes=True)
    execution = Execution(
        id=execution_id,
        proposal_id=proposal.id,
        approval_id=new_id("none"),
        key_hash=new_id("none"),
        request_hash="",
        started_at=tx.now,
        reverses=None,
        progress={},
    )
    tx.audit(f"{action.name}.call", "ok", "It meets pass_when.")
    proposal = executions.spend_approval(tx, proposal, execution)
    executions.add_effect_to_outbox(tx, action.name, execution, request.http.id)
    return proposal
