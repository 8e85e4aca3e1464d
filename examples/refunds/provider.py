"""A pretend payment provider. It makes one refund for each id, however often it is asked."""

from fastapi import FastAPI, HTTPException
from pydantic import BaseModel

app = FastAPI()


class Refund(BaseModel):
    payment: str
    cents: int


refunds: dict[str, Refund] = {}


@app.put("/refunds/{refund_id}")
async def make_refund(refund_id: str, refund: Refund) -> Refund:
    if refund.payment.startswith("closed"):
        raise HTTPException(402, "The card is closed.")
    return refunds.setdefault(refund_id, refund)


@app.get("/refunds/{refund_id}")
async def read_refund(refund_id: str) -> Refund:
    if refund_id not in refunds:
        raise HTTPException(404)
    return refunds[refund_id]
