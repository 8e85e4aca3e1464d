"""Sending notifications, through Apprise, as Standard Webhooks or by Web Push.

An `announcement` in the outbox says that an event is due for an approval. It is fanned out into one
`notification` for each channel or approver, which is sent and retried by itself. In the same way, a
`push-announcement` is fanned out into one `push` for each subscribed browser. An `escalation` is
an announcement to the role that a step adds. An `event` tells one webhook of a change to an
approval, and is sent as `approvals.events` wrote it.
"""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import partial
from typing import Protocol, TypeVar

from authz_server.approvals import lifecycle, recipients
from authz_server.approvals.approval import (
    Approval,
    add_to_audit_context,
    requester_of,
    revision_of,
)
from authz_server.config import Config
from authz_server.delivery import services, web_push, webhooks
from authz_server.delivery.content import Connected, Notice, Notification
from authz_server.directory import push_subscriptions
from authz_server.store.tables import outbox
from authz_server.store.transaction import Transaction
from sayso.clock import Clock
from sayso.formats.states import ApprovalState
from sayso.formats.strict_json import Object
from sayso.storage.audit import AuditContext
from sayso.storage.outbox import GiveUp, Handler, Message, Retry

T = TypeVar("T")

# With the outbox's backoff this is about a quarter of an hour.
MAX_ATTEMPTS = 10
# This is about seven hours. A notice has the inbox behind it, and an event has nothing.
MAX_EVENT_ATTEMPTS = 40


class Transact(Protocol):
    def __call__(
        self, event: str, audit_context: AuditContext, work: Callable[[Transaction], T]
    ) -> Awaitable[T]: ...


@dataclass(frozen=True)
class Notifier:
    transact: Transact
    clock: Clock
    config: Callable[[], Config]  # returns the one in force, which a reload replaces

    def handlers(self) -> dict[str, Handler]:
        return {
            "announcement": Handler(partial(self._fan_out, recipients.fan_out), MAX_ATTEMPTS),
            "escalation": Handler(partial(self._fan_out, recipients.fan_out), MAX_ATTEMPTS),
            "notification": Handler(
                self._send, MAX_ATTEMPTS, destination="channel", at_once=services.AT_ONCE
            ),
            "event": Handler(
                self._send_event,
                MAX_EVENT_ATTEMPTS,
                destination="channel",
                at_once=services.AT_ONCE,
            ),
            "push-announcement": Handler(
                partial(self._fan_out, recipients.fan_out_to_browsers), MAX_ATTEMPTS
            ),
            "push": Handler(
                self._push, MAX_ATTEMPTS, destination="service", at_once=web_push.AT_ONCE
            ),
        }

    async def _fan_out(
        self, fan_out: Callable[[Transaction, Approval, str, int | None], None], message: Message
    ) -> None:
        def lock_and_fan_out(tx: Transaction) -> None:
            # If the step has closed, that is recorded, so that it is announced when it opens again.
            approval = lifecycle.lock_and_follow_votes(tx, message.payload["approval_id"])
            # The announcement goes in the same commit, so that a crash cannot fan it out twice.
            outbox.remove(tx.db, message)
            if approval.state == ApprovalState.PENDING:
                fan_out(tx, approval, message.payload["event"], message.payload.get("step"))

        await self.transact("notification", AuditContext(message.id), lock_and_fan_out)

    async def _send(self, message: Message) -> None:
        audit_context, name = AuditContext(message.id), message.payload["channel"]
        notification = await self.transact(
            "notification", audit_context, lambda tx: _lock_approval_and_compose(tx, message)
        )
        if notification is None:
            return
        async with self._audited(message, audit_context, to=name):
            if notification.channel.webhook:
                now = self.clock()
                body = notification.as_webhook_event(now).to_json()
                await webhooks.post(notification.config, name, message.id, body, now)
            else:
                await services.send(name, notification)

    async def _send_event(self, message: Message) -> None:
        config, name, body = self.config(), message.payload["channel"], message.payload["body"]
        tenant, approval_id = body["data"]["tenant"], body["data"]["approval_id"]
        audit_context = AuditContext(message.id, tenant=tenant, approval_id=approval_id)
        async with self._audited(message, audit_context, to=name):
            channel = config.notify.get(name)
            # This is not final, since the replica that wrote it may have read a newer file.
            if not channel or not channel.takes(message.payload["event"], tenant):
                raise Retry("In this replica's configuration, the channel does not take the event.")
            await webhooks.post(config, name, message.id, body, self.clock())

    async def _push(self, message: Message) -> None:
        audit_context = AuditContext(message.id)
        push = await self.transact(
            "notification", audit_context, lambda tx: _lock_approval_and_compose_push(tx, message)
        )
        if push is None:
            return
        try:
            async with self._audited(message, audit_context, to=message.payload["service"]):
                await web_push.send(push, self.clock())
        except web_push.Gone:
            cause, which = "the push service has ended it", message.payload["subscription_id"]
            await self.transact(
                "push", audit_context, lambda tx: push_subscriptions.stop(tx, cause, id=which)
            )

    @asynccontextmanager
    async def _audited(
        self, message: Message, audit_context: AuditContext, to: str
    ) -> AsyncIterator[None]:
        """Write an audit row for the attempt that the block makes."""
        detail = f"{message.payload['event']} to {to}"

        async def audit(outcome: str, text: str) -> None:
            await self.transact(
                "", audit_context, lambda tx: tx.audit("notification", outcome, text)
            )

        try:
            yield
        except (Retry, GiveUp) as failure:
            await audit("failed", f"{detail}, attempt {message.attempts}: {failure}")
            raise
        await audit("sent", detail)


def _notice(
    tx: Transaction, approval: Approval, payload: Object, language: str, *, with_title: bool
) -> Notice:
    return Notice(
        tx.config,
        language,
        payload["event"],
        approval,
        title=revision_of(tx, approval).title_in(language) if with_title else None,
        step=payload.get("step"),
        role=payload.get("role"),
        paused_until=payload.get("until"),
        paused_by=payload.get("by"),
        connected=_connected(tx, approval),
    )


def _connected(tx: Transaction, approval: Approval) -> Connected | None:
    if not approval.connection_id:
        return None
    revision = revision_of(tx, approval)
    person = requester_of(tx, approval, revision)
    return Connected(revision.connection, person) if revision.connection and person else None


def _still_waits(approval: Approval, payload: Object) -> bool:
    """Return whether the approval is pending, and at the step that the notice is about."""
    is_at_its_step = payload.get("step") in (None, approval.open_step)
    return approval.state == ApprovalState.PENDING and is_at_its_step


def _lock_approval_and_compose(tx: Transaction, message: Message) -> Notification | None:
    """Lock the approval, expire or revoke it if that is due, and compose the notification.

    Return None if the approval has been decided, or the recipient's decision is not needed.
    """
    payload = message.payload
    if not (channel := tx.config.notify.get(payload["channel"])):
        raise GiveUp("The channel is no longer configured.")
    approval = lifecycle.lock_expire_or_revoke(tx, payload["approval_id"])
    add_to_audit_context(tx, approval)
    if channel.tenant != approval.tenant:
        raise GiveUp("The channel now belongs to another tenant.")
    if payload["event"] != "alert" and not _still_waits(approval, payload):
        return None
    recipient, with_title = None, channel.include_title
    if "person_id" in payload:
        tx.audit_context.person_id = payload["person_id"]
        person = recipients.recipient(tx, approval, payload["person_id"])
        if not person or not person.email:
            return None
        recipient, with_title = person.email, with_title and approval.admits(person)
    notice = _notice(tx, approval, payload, channel.language, with_title=with_title)
    return Notification(**vars(notice), channel=channel, recipient=recipient)


def _lock_approval_and_compose_push(tx: Transaction, message: Message) -> web_push.Push | None:
    """Compose a push as a notification is composed. Return None too if its browser has stopped."""
    payload = message.payload
    subscription = push_subscriptions.find(tx, payload["subscription_id"])
    if not subscription or not tx.config.push.enabled:
        return None
    approval = lifecycle.lock_expire_or_revoke(tx, payload["approval_id"])
    add_to_audit_context(tx, approval)
    tx.audit_context.person_id = subscription.person_id
    person = recipients.recipient(tx, approval, subscription.person_id)
    if not person or not _still_waits(approval, payload):
        return None
    with_title = tx.config.push.include_title and approval.admits(person)
    notice = _notice(tx, approval, payload, subscription.language, with_title=with_title)
    return web_push.Push(notice, subscription.target, push_subscriptions.server_key(tx))
