"""The shop's FastAPI app: its own routes, and the guard's under /agent."""

from fastapi import FastAPI, HTTPException
from refunds import guard
from shop import Base, Order, SessionLocal, engine

Base.metadata.create_all(engine)

app = FastAPI(lifespan=guard.lifespan)
app.mount("/agent", guard.app)


@app.get("/orders/{order_id}")
def read_order(order_id: int) -> dict[str, int]:
    with SessionLocal() as db:
        if not (order := db.get(Order, order_id)):
            raise HTTPException(404)
        return {"paid_cents": order.paid_cents, "refundable_cents": order.refundable_cents}
