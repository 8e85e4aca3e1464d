"""The shop as it was before any agent: its models, and its payment provider."""

import os
from decimal import Decimal

import httpx
from sqlalchemy import ForeignKey, create_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column, relationship, sessionmaker

engine = create_engine(os.environ.get("SHOP_DATABASE_URL", "sqlite:///shop.db"))
SessionLocal = sessionmaker(engine)
provider = httpx.Client(base_url=os.environ.get("PROVIDER_URL", "http://localhost:8500"))


class Base(DeclarativeBase):
    pass


class Order(Base):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    customer: Mapped[str]
    payment: Mapped[str]  # the provider's name for it
    paid_cents: Mapped[int]
    refunds: Mapped[list["Refund"]] = relationship()

    @property
    def refundable_cents(self) -> int:
        return self.paid_cents - sum(refund.cents for refund in self.refunds)


class Refund(Base):
    __tablename__ = "refunds"

    id: Mapped[str] = mapped_column(primary_key=True)
    order_id: Mapped[int] = mapped_column(ForeignKey("orders.id"))
    cents: Mapped[int]


def euros(cents: int) -> Decimal:
    return Decimal(cents).scaleb(-2)
