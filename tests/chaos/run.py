"""One run: the jobs go in, a few at a time, and the faults strike between them."""

import time
import traceback
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import ExitStack
from random import Random
from threading import Event
from typing import NamedTuple

from sayso import urls
from tests.chaos import checks, plan, proxy, records, usage
from tests.chaos.agents import Agents
from tests.chaos.deployment import Deployment
from tests.chaos.faults import Faults
from tests.chaos.patience import Patience
from tests.chaos.summary import Summary
from tests.support.wire import ok

AT_A_TIME = 24  # jobs
PROGRESS_EVERY = 30  # seconds


class Part(NamedTuple):
    """The bounds of one run."""

    actions: int
    seed: int
    database: str
    faults: list
    minutes: float = 5


def run(folder, part, stop=None, say=lambda _: None):
    """Run until the part's count or time is up or `stop` is set, check, and return the summary."""
    started, patience = time.monotonic(), Patience()
    with ExitStack() as stack:
        spares = part.actions >= plan.LONG_RUN
        deployment = Deployment(stack, folder, part.database, has_spares=spares)
        _check_discovery(deployment, patience)
        agents = Agents(deployment, patience)
        faults = Faults(stack, deployment, patience, agents)
        load = _Load(part, agents, faults, stop or Event(), say)
        with usage.Usage(deployment.pids, lambda: load.ended) as used:
            load.send(patience)
        say(f"{load.ended:,} actions have ended. Checking the records.")
        found = records.once_settled(deployment)
    actions, lives = load.begun + faults.left_open, used.long_lives(deployment.replicas)
    findings = checks.findings(actions, found, faults.spells) | {
        "faults that were not repaired": load.broke_off,
        "answers of 500": ["see the logs"] * (patience.retried["500"] + faults.noise["500"]),
        f"outages of {checks.LONGEST_OUTAGE} s or more": list(checks.long_outages(faults.outages)),
        f"growth of over {checks.MOST_GROWTH} MiB": list(checks.growing(lives)),
        "signs of an empty run": [
            *checks.emptiness(actions, found, faults.felt, part.faults),
            *checks.unwatched(deployment.replicas if spares else [], lives),
        ],
    }
    counts = _counts(actions, found) | {
        "repeats that the outside ignored": deployment.outside.repeats,
        "faults": dict(faults.felt),
        "noisy requests": dict(faults.noise),
        "requests cut by a kill": proxy.requests_cut(deployment.nginx),
        "answers retried": dict(patience.retried),
        "seconds": round(time.monotonic() - started),
        "CPU seconds": used.cpu_seconds(),
    }
    ran = f"seed {part.seed}, on {part.database}: {len(load.begun):,} of {part.actions:,} actions"
    memory = [f"{each.part}, for {each.actions:,} actions: {each.quarters}" for each in lives]
    lists = {"parts": [ran], "MiB in each quarter of a long life": memory}
    return Summary(counts, _highest(faults.outages, lives), lists, findings)


def _check_discovery(deployment, patience):
    """Check the paths outside the prefixes, which only the proxy can get wrong."""
    for member, url, document in (
        ("issuer", deployment.issuer, "oauth-authorization-server"),
        ("resource", deployment.resource, "oauth-protected-resource"),
    ):
        where = f"{urls.origin_of(url)}/.well-known/{document}{urls.path_of(url)}"
        assert ok(patience.answer(lambda where=where: deployment.http.get(where)))[member] == url


class _Load:
    def __init__(self, part, agents, faults, stop, say):
        self._part, self._agents, self._faults, self._stop = part, agents, faults, stop
        self._say, self._started = say, time.monotonic()
        self._said_at, self._under_way = self._started, {}
        self.begun, self.ended, self.broke_off = [], 0, []

    def send(self, patience):
        with ThreadPoolExecutor(AT_A_TIME) as pool, ExitStack() as stack:
            stack.callback(patience.is_over.set)  # on an interrupt, nobody goes on trying
            try:
                self._begin_each_job(pool)
                self._wait_until_under_way(0)
                self._faults.finish()
            except Exception:  # what was done until then is still worth checking
                self.broke_off.append(traceback.format_exc())
                self._wait_until_under_way(0)

    def _begin_each_job(self, pool):
        """Begin each job. The last few before a fault wait until the one before is repaired."""
        part = self._part
        jobs = plan.jobs(part.actions, part.faults, Random(part.seed))
        run_up = min(AT_A_TIME, plan.between_faults(part.actions, part.faults) // 2)
        for index, job in enumerate(jobs):
            self._wait_until_under_way(AT_A_TIME - 1)
            if self._stop.is_set() or time.monotonic() > self._started + 60 * part.minutes:
                return
            if any(each.fault for each in jobs[index : index + run_up + 1]):
                self._faults.wait_until_repaired()
            self._under_way[pool.submit(self._agents.carry_out, job.actions)] = job.actions
            self.begun += job.actions
            if job.fault:
                self._faults.strike(job, self._under_way)

    def _wait_until_under_way(self, most):
        while len(self._under_way) > most:
            for each in wait(self._under_way, PROGRESS_EVERY, FIRST_COMPLETED).done:
                actions = self._under_way.pop(each)
                self.ended += len(actions)
                if actions[0].failure:  # each further job could take minutes
                    self._stop.set()
            self._show_progress()

    def _show_progress(self):
        if (now := time.monotonic()) >= self._said_at + PROGRESS_EVERY:
            self._said_at, seconds = now, now - self._started
            self._say(
                f"{seconds / 60:.1f} min: {self.ended:,} of {self._part.actions:,} actions, "
                f"{self.ended / seconds:.1f} a second, and {self._faults.felt.total()} faults"
            )


def _counts(actions, found):
    def tally(things):
        return dict(Counter(things).most_common())

    kinds = {each.mark: each.kind for each in actions}
    raced = [each for each in actions if each.fate.startswith("raced")]
    return {
        "actions": tally(each.kind for each in actions),
        "fates": tally(each.fate for each in actions),
        "effects": tally(kinds.get(each.mark, "unknown") for each in found.effects),
        "left to a person": tally(each.kind for each in actions if checks.in_doubt(each, found)),
        "answers to executes and runs": tally(it for each in actions for it in each.answers),
        "racing revokes": tally(each.revoke_answer for each in raced if each.revoke_answer),
        "decisions acknowledged": tally(it for each in actions for _, it in each.acknowledged),
        "receipts checked": len(found.receipts),
    }


def _highest(outages, lives):
    by_growth = sorted(lives, key=lambda each: each.growth)
    return {
        "longest outage, in seconds": {kind: round(max(each), 1) for kind, each in outages.items()},
        "most growth, in MiB": {each.part: each.growth for each in by_growth},
        "the driver's peak, in MiB": usage.drivers_peak_mib(),
    }
