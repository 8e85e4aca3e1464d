"""Requests, lists and searches with a million approvals against a tenth of that, on PostgreSQL."""

import time
from contextlib import ExitStack
from statistics import median

from sqlalchemy import Text, case, cast, delete, func, insert, select, true

from authz_server.store import tables
from benchmarks.race import figures, load, servers, work
from benchmarks.race.figures import AT_MOST, Goal
from sayso.formats.report import Report
from sayso.ids import new_id
from sayso_cli.demo import databases

LOADS = 5  # of each page, in each round
# Each page's path, and whether it should list any approval.
PAGES = {
    "inbox": ("/consent/", True),
    "history": ("/consent/history", True),
    "inbox search, common word": ("/consent/?q=boxes", True),
    "inbox search, no match": ("/consent/?q=zebra", False),
    "history search, common word": ("/consent/history?q=boxes", True),
    "history search, no match": ("/consent/history?q=zebra", False),
    "audit search, common word": ("/consent/audit?q=boxes", True),
    "audit search, no match": ("/consent/audit?q=zebra", False),
}


def copy_first_row(db, table, count, changes):
    numbers = func.generate_series(1, count).table_valued("number").render_derived()
    first, number = select(table).limit(1).subquery(), numbers.c.number
    changed = changes(number, func.md5(cast(number, Text)))
    values = [changed.get(column.name, first.c[column.name]) for column in table.c]
    db.execute(
        insert(table).from_select(list(table.c), select(*values).join_from(first, numbers, true()))
    )


def fill(server, count):
    """Store copies of real rows over 100 days. One approval in a hundred is pending."""
    now = time.time()

    def person(_, name):
        return {"id": name, "username": "customer-" + name, "name": name}

    def approval(number, name):
        at = now - 3600 - number * (100 * 86400 / count)
        return dict.fromkeys(("id", "identifier", "fingerprint"), name) | {
            "state": case((number % 100 == 0, "pending"), else_="executed"),
            "created_at": at,
            "changed_at": at,
            "deadline": cast(int(now) + 86400, tables.approvals.c.deadline.type),
        }

    engine = databases.adopters_engine(server.urls["server"])
    with engine.begin() as db:
        db.exec_driver_sql("SET LOCAL session_replication_role = replica")  # no foreign keys
        copy_first_row(db, tables.people, count // 5, person)
        copy_first_row(db, tables.revisions, count, lambda _, it: {"fingerprint": it})
        copy_first_row(db, tables.approvals, count, approval)
        copy_first_row(db, tables.votes, count, lambda _, it: {"approval_id": it})
        waiting = select(tables.approvals.c.id).filter_by(state="pending")
        db.execute(delete(tables.votes).where(tables.votes.c.approval_id.in_(waiting)))
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as db:
        db.exec_driver_sql("VACUUM ANALYZE")  # as autovacuum would, within minutes
        db.exec_driver_sql("CHECKPOINT")
    engine.dispose()


def requests(server, count):
    """Take purchases through every request of theirs, and return each kind's median time."""

    def as_the_api(path, forms):
        signed = [form | work.credentials(server, work.RESOURCE) for form in forms]
        answers, timing = load.timed(server, [load.post(server.port, path, it) for it in signed])
        return [each.json() for each in answers], timing

    def report_of(purchase):
        report = Report(purchase.revision.fingerprint, "executed", new_id("ex"))
        return {"report": report.sign(work.RESOURCE_KEY, work.RESOURCE, server.issuer, time.time())}

    purchases, timings = work.redeemed(server, count)
    claims, timings["claim"] = as_the_api("/oauth/claim", [{"token": it.token} for it in purchases])
    load.expect(all(each["active"] for each in claims), claims)
    _, timings["report"] = as_the_api("/oauth/report", map(report_of, purchases))
    return {name: each["p50_ms"] for name, each in timings.items()}


def page_ms(server, path, lists_any):
    answers = load.send(server.port, [load.get(server.port, path, Cookie=server.cookie)] * LOADS, 1)
    for each in answers:
        load.expect(each.status == 200 and (b"shipping boxes" in each.body) == lists_any, path)
    return median(each.seconds * 1000 for each in answers)


def one_round(server, count):
    return requests(server, count) | {name: page_ms(server, *it) for name, it in PAGES.items()}


def measure(options):
    sizes, count = {"tenth": options.stored // 10, "whole": options.stored}, options.requests // 4
    with ExitStack() as stack:
        running = {}
        for name, size in sizes.items():
            # Each has a PostgreSQL of its own, or the larger would push the other out of memory.
            postgres = stack.enter_context(servers.durable_postgres())
            running[name] = server = stack.enter_context(servers.Sayso(postgres))
            requests(server, count)
            fill(server, size)
        _warm_up, *rounds = figures.in_turns(
            running, 1 + 2 * options.rounds, lambda server: one_round(server, count)
        )
    results = figures.medians(rounds)
    by_case = {name: {it: results[it][name] for it in sizes} for name in results["whole"]}
    figures.show(f"Median ms, with {options.stored:,} stored", by_case)
    return {"scale": results}, [
        Goal(
            f"Ten times as many stored: {name}",
            [it["whole"][name] / it["tenth"][name] for it in rounds],
            AT_MOST,
            1.2,
        )
        for name in by_case
    ]
