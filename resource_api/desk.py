"""The customer desk's tools that need no approval: a public read, a personal one, and a write."""

import secrets
from collections.abc import Callable
from datetime import date, datetime, timedelta
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Row, delete, insert, select
from sqlalchemy.orm import Session

from resource_api.catalog import NoArguments
from resource_api.customers import customer_for
from resource_api.deliveries import LOCAL_TIME, OrderIn, own_delivery
from resource_api.tables import callbacks, deliveries
from sayso.guard import Caller, Guard, NotFound, Refuse

HOURS = {"monday_to_friday": "08:00-18:00", "saturday": "09:00-13:00", "sunday": "closed"}
CALLBACK_WITHIN = timedelta(days=14)
_SUNDAY = 7


class CallbackIn(BaseModel):
    """No phone number: we call the one on record, so the model cannot choose whom we ring."""

    day: date
    period: Literal["morning", "afternoon"]
    topic: Literal["delivery", "invoice", "other"]


class CallbackId(BaseModel):
    callback: str = Field(max_length=64)


def declare(guard: Guard, clock: Callable[[], float]) -> None:
    _declare_reads(guard)

    @guard.tool(
        "request_callback",
        CallbackIn,
        risk="reversible_write",
        path="/desk/callbacks",
        scope="desk:write",
        needs_person=True,
        calls_per_session=3,
    )
    def request_callback(db: Session, args: CallbackIn, caller: Caller) -> dict[str, Any]:
        """Ask the desk to ring the customer, on the number that we have for them."""
        today = datetime.fromtimestamp(clock(), LOCAL_TIME).date()
        if not today <= args.day <= today + CALLBACK_WITHIN or args.day.isoweekday() == _SUNDAY:
            raise Refuse("Choose a day in the next two weeks, and not a Sunday.", pointer="/day")
        row = {"id": f"cb-{secrets.token_hex(8)}", **args.model_dump(mode="json")}
        db.execute(insert(callbacks).values(customer=customer_for(db, caller).id, **row))
        return row

    @guard.tool(
        "withdraw_callback",
        CallbackId,
        risk="reversible_write",
        method="DELETE",
        path="/desk/callbacks/{callback}",
        scope="desk:write",
        needs_person=True,
    )
    def withdraw_callback(db: Session, args: CallbackId, caller: Caller) -> dict[str, str]:
        """Take back a request for a callback."""
        own = delete(callbacks).filter_by(id=args.callback, customer=customer_for(db, caller).id)
        if not db.scalar(own.returning(callbacks.c.id)):
            raise NotFound("There is no such callback.")
        return {"withdrawn": args.callback}


def _declare_reads(guard: Guard) -> None:
    @guard.tool("opening_hours", NoArguments, risk="public_read", path="/desk/hours")
    def opening_hours(_db: Session, _args: NoArguments, _caller: Caller) -> dict[str, str]:
        """When the desk is open, in Monterrey's time."""
        return HOURS

    @guard.tool(
        "my_orders", NoArguments, risk="personal_read", path="/desk/orders", scope="desk:read"
    )
    def my_orders(db: Session, _: NoArguments, caller: Caller) -> dict[str, Any]:
        """The signed-in customer's orders."""
        own = select(deliveries).filter_by(customer=customer_for(db, caller).id)
        return {"orders": [_status(each) for each in db.execute(own.order_by(deliveries.c.id))]}

    @guard.tool(
        "order_status",
        OrderIn,
        risk="personal_read",
        path="/desk/orders/{order}",
        scope="desk:read",
    )
    def order_status(db: Session, args: OrderIn, caller: Caller) -> dict[str, Any]:
        """Where one of the customer's orders stands, and when it is to be delivered."""
        delivery = own_delivery(db, args.order, caller)
        return {**_status(delivery), "address": delivery.address}


def _status(delivery: Row[Any]) -> dict[str, Any]:
    when = datetime.fromtimestamp(delivery.starts_at, LOCAL_TIME)
    return {"order": delivery.id, "goods": delivery.goods, "status": delivery.status, "when": when}
