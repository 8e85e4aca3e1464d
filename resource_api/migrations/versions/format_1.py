"""The distributor's first tables."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "suppliers",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("payment_terms", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "warehouses",
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("address", sa.String, nullable=False),
        sa.PrimaryKeyConstraint("tenant"),
    )
    op.create_table(
        "customers",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("issuer", sa.String, nullable=False),
        sa.Column("subject", sa.String, nullable=False),
        sa.Column("session_hash", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["tenant"], ["warehouses.tenant"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("session_hash"),
    )
    op.create_index("ix_customers_subject", "customers", ["subject"])
    op.create_table(
        "items",
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("sku", sa.String, nullable=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("stock", sa.Integer, nullable=False),
        sa.Column("minimum", sa.Integer, nullable=False),
        sa.Column("on_order", sa.Integer, nullable=False),
        sa.ForeignKeyConstraint(["tenant"], ["warehouses.tenant"]),
        sa.PrimaryKeyConstraint("tenant", "sku"),
    )
    op.create_table(
        "offers",
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("sku", sa.String, nullable=False),
        sa.Column("supplier", sa.String, nullable=False),
        sa.Column("unit_price", sa.String, nullable=False),
        sa.Column("description", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["supplier"], ["suppliers.id"]),
        sa.ForeignKeyConstraint(["tenant"], ["warehouses.tenant"]),
        sa.PrimaryKeyConstraint("tenant", "sku", "supplier"),
    )
    op.create_table(
        "orders",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("proposal_id", sa.String, nullable=False),
        sa.Column("tenant", sa.String, nullable=False),
        sa.Column("supplier", sa.String, nullable=False),
        sa.Column("total", sa.String, nullable=False),
        sa.Column("terms", sa.JSON, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["supplier"], ["suppliers.id"]),
        sa.ForeignKeyConstraint(["tenant"], ["warehouses.tenant"]),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("proposal_id"),
    )
    op.create_table(
        "callbacks",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("customer", sa.String, nullable=False),
        sa.Column("day", sa.String, nullable=False),
        sa.Column("period", sa.String, nullable=False),
        sa.Column("topic", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["customer"], ["customers.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "deliveries",
        sa.Column("id", sa.String, nullable=False),
        sa.Column("customer", sa.String, nullable=False),
        sa.Column("goods", sa.String, nullable=False),
        sa.Column("address", sa.String, nullable=False),
        sa.Column("starts_at", sa.BigInteger, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.ForeignKeyConstraint(["customer"], ["customers.id"]),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_index("ix_deliveries_customer", "deliveries", ["customer"])
