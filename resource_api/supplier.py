"""A simulated supplier: another company's HTTP service, with a ledger of its own.

It knows nothing of Sayso, and accepts one order for each `Idempotency-Key`.
"""

import re
from typing import Any

from pydantic import BaseModel, Field, ValidationError
from sqlalchemy import JSON, Column, Engine, Integer, MetaData, String, Table, insert, select
from sqlalchemy.exc import IntegrityError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

metadata = MetaData()
ledger = Table(
    "ledger",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("key", String, nullable=False, unique=True),
    Column("content", JSON, nullable=False),
)

_KEY = re.compile(r"[\w-]{1,255}", re.ASCII)


class OrderLine(BaseModel):
    sku: str
    quantity: int = Field(ge=1, le=1_000_000)


class Order(BaseModel):
    proposal: str
    supplier: str
    total: dict[str, str]
    lines: list[OrderLine] = Field(min_length=1)
    ship_to: dict[str, str]


class Supplier:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        metadata.create_all(engine)
        routes = [
            Route("/orders", self._list, methods=["GET"]),
            Route("/orders", self._place, methods=["POST"]),
            Route("/orders/{key}", self._find, methods=["GET"]),
        ]
        self.app = Starlette(routes=routes, max_body_size=256 * 1024)

    def _list(self, _: Request) -> Response:
        return JSONResponse(self._orders())

    def _find(self, request: Request) -> Response:
        key = request.path_params["key"]
        found = self._orders(key=key) if _KEY.fullmatch(key) else []
        return JSONResponse(found[0]) if found else _error(404, "There is no such order.")

    async def _place(self, request: Request) -> Response:
        key = request.headers.get("Idempotency-Key", "")
        if not _KEY.fullmatch(key):
            return _error(400, "Send an Idempotency-Key of letters, digits and dashes.")
        try:
            order = Order.model_validate_json(await request.body())
        except ValidationError as error:
            fault = error.errors()[0]
            return _error(422, f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}")
        return JSONResponse(await run_in_threadpool(self._accept, key, order), 201)

    def _accept(self, key: str, order: Order) -> dict[str, Any]:
        try:
            with self._engine.begin() as db:
                db.execute(insert(ledger).values(key=key, content=order.model_dump()))
        except IntegrityError:
            pass  # sent before: the first one stands
        return self._orders(key=key)[0]

    def _orders(self, **which: str) -> list[dict[str, Any]]:
        with self._engine.connect() as db:
            rows = db.execute(select(ledger).filter_by(**which).order_by(ledger.c.number))
            return [{"id": row.key, "number": row.number, **row.content} for row in rows]


def _error(status: int, detail: str) -> Response:
    return JSONResponse({"error": detail}, status)
