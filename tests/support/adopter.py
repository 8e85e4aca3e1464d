"""The smallest adopter: one action, with whichever hooks and options a test gives it."""

from types import SimpleNamespace

from pydantic import BaseModel
from sqlalchemy import text
from sqlalchemy.orm import sessionmaker

from sayso import Money
from sayso.guard import Draft, Guard, Refuse


class Anything(BaseModel):
    supplier: str
    lines: list[dict]
    currency: str


def write_order(db, run):
    row = """
        INSERT INTO orders (id, proposal_id, tenant, supplier, total, terms, status)
        VALUES (:id, :proposal, 'acme', 'prov-0193', '1', '{}', 'placed')
    """
    db.execute(text(row), {"id": run.id, "proposal": run.proposal_id})


def describe(db, args, caller):
    return Draft(title={"es": "Comprar", "en": "Buy"}, summary={"total": Money.parse("5.00 MXN")})


def adopt(world, options=None, settings=None, make=Guard, **hooks):
    """Replace the sample API. `options` are the action's, and `settings` are the guard's."""
    usual = {"sessions": sessionmaker(world.engines["api"]), "clock": world.clock, "worker": False}
    guard = make(**world.guard_settings | usual | (settings or {}))
    hooks = {"describe": describe, "apply": write_order, **hooks}
    guard.action("purchase", Anything, **(options or {}))(lambda: SimpleNamespace(**hooks))
    world.restart_api(guard)
    return guard


def execute(agent):
    purchase = agent.redeemed()
    return purchase, agent.execute(purchase.proposal, purchase.token)


def refuse(*_):
    raise Refuse("Not today.")
