"""The guard on an adopter's AsyncSessions."""

import asyncio
from datetime import timedelta
from functools import partial

import pytest
from sqlalchemy import text
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine

from resource_api.catalog import NoArguments
from sayso.guard import Limit, Person
from tests.support.adopter import adopt, describe, execute, write_order
from tests.support.threads import at_once, until
from tests.support.wire import ok, problem

pytestmark = pytest.mark.both_databases


@pytest.fixture
def adopt_async(world):
    engine = create_async_engine(world.urls["api"].replace("sqlite:", "sqlite+aiosqlite:"))

    def adopt_it(options=None, settings=None, **hooks):
        settings = {"sessions": async_sessionmaker(engine), **(settings or {})}
        return adopt(world, options, settings, **hooks)

    return adopt_it


async def write(db, run):
    await db.run_sync(write_order, run)


def orders(world):
    return len(world.sql("api", "SELECT id FROM orders"))


def test_async_hooks_get_a_fresh_session_for_each_step_and_apply_once(world, agent, adopt_async):
    sessions = []

    async def describe_async(db, args, caller):
        sessions.append(db)
        assert await db.scalar(text("SELECT COUNT(*) FROM suppliers")) == 3
        return describe(db, args, caller)

    adopt_async(describe=describe_async, apply=write)
    purchase = agent.redeemed()

    responses = at_once(
        *(partial(agent.execute, purchase.proposal, purchase.token, key=key) for key in "abcdef")
    )

    assert sorted(each.status_code for each in responses) == [201] + [409] * 5
    assert orders(world) == 1
    assert all(isinstance(each, AsyncSession) for each in sessions)
    assert len(set(sessions)) == len(sessions)


def test_plain_hooks_work_too_and_limits_stay_exact(agent, adopt_async):
    adopt_async({"limits": [Limit(3, window=timedelta(hours=1))]})

    responses = at_once(*[partial(agent.propose, token=agent.scoped_token())] * 8)

    assert sorted(each.status_code for each in responses) == [201] * 3 + [422] * 5


@pytest.mark.parametrize(
    ("mishap", "expected"),
    [(lambda db: db.commit(), 500), (lambda db: asyncio.sleep(30), 504)],
    ids=["commits", "hangs"],
)
def test_when_an_async_apply_goes_wrong_nothing_is_spent(
    world, agent, adopt_async, mishap, expected
):
    async def apply(db, run):
        await write(db, run)
        await mishap(db)

    adopt_async({"timeout": timedelta(seconds=1)}, apply=apply)

    purchase, response = execute(agent)

    assert (problem(response)[0], orders(world)) == (expected, 0)
    until(lambda: world.audit("api", response))
    adopt_async(apply=write)
    ok(agent.execute(purchase.proposal, purchase.token), 201)


def test_tools_and_the_session_check_may_be_async(world, agent, adopt_async):
    async def identify(db, request):
        return Person(
            iss="https://shop.example", sub=await db.scalar(text("SELECT 'u1'")), session="s"
        )

    @adopt_async(settings={"identify": identify}).tool(
        "me", NoArguments, risk="personal_read", scope="catalog:read"
    )
    async def me(db, args, caller):
        return caller.on_behalf_of

    assert ok(agent.api("GET", "/me")) == {"iss": "https://shop.example", "sub": "u1"}
