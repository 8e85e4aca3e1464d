from pydantic import BaseModel, Field
from sqlalchemy import create_engine, text
from sqlalchemy.orm import Session, sessionmaker
from starlette.applications import Starlette

from sayso import Money
from sayso.guard import Caller, Draft, Guard, Run

engine = create_engine("sqlite:///shop.db")
with engine.begin() as setup:
    setup.execute(text("CREATE TABLE IF NOT EXISTS refunds (id TEXT, euros INTEGER)"))
guard = Guard.from_env(sessions=sessionmaker(engine))


class RefundIn(BaseModel):
    euros: int = Field(gt=0, le=10_000)


@guard.action("refund", RefundIn)
class Refund:
    def describe(self, db: Session, args: RefundIn, caller: Caller) -> Draft:
        amount = Money.parse(f"{args.euros}.00 EUR")
        return Draft(title="Refund a customer", summary={"amount": amount}, terms=dict(args))

    def apply(self, db: Session, run: Run) -> None:
        db.execute(text("INSERT INTO refunds VALUES (:id, :euros)"), {"id": run.id, **run.terms})


app = Starlette(lifespan=guard.lifespan)
app.mount("/agent", guard.app)
