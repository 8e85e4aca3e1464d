"""What the second format adds to the shared tables. Migrations call this, so it never changes."""

import sqlalchemy as sa
from alembic import op


def create_replicas_table(prefix: str) -> None:
    op.create_table(
        f"{prefix}replicas",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("clock", sa.Double, nullable=False),
        sa.Column("missed", sa.Integer, nullable=False),
        sa.Column("configuration", sa.String),
    )


def lock_tables(*names: str) -> None:
    """On PostgreSQL, lock the tables that a migration changes, before it changes the first.

    A running replica's requests take these tables in several orders, so a migration that held one
    while it waited for the next would deadlock with them. This waits only briefly, which is less
    in all than the default `deadlock_timeout`, and then lets go of them all and tries again.
    """
    if op.get_bind().dialect.name != "postgresql":
        return
    op.execute(f"""
        DO $$
        DECLARE
            usual_timeout text := current_setting('lock_timeout');
            deadline timestamptz := clock_timestamp() + interval '30 seconds';
        BEGIN
            PERFORM set_config('lock_timeout', '100ms', true);
            LOOP
                BEGIN
                    LOCK TABLE {", ".join(names)};
                    EXIT;
                EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
                    IF clock_timestamp() > deadline THEN
                        RAISE lock_not_available USING MESSAGE =
                            'its tables were in use for 30 s, as by a backup, so it was not '
                            || 'migrated. Try again.';
                    END IF;
                    PERFORM pg_sleep(0.1);
                END;
            END LOOP;
            PERFORM set_config('lock_timeout', usual_timeout, true);
        END $$
    """)
