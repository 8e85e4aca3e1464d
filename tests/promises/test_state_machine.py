"""P1 to P4 hold after every move, and whatever the rules approve is carried out.

The package `machine` has the moves, and the model that says what each must lead to. The suite runs
one fixed seed on each database, and `make explore` runs new ones.
"""

import os
from collections import Counter

import pytest

from tests.promises.machine.moves import Machine

pytestmark = [pytest.mark.both_databases, pytest.mark.slow]

FIRST_SEED = os.environ.get("SAYSO_TEST_SEED")
RUNS = int(os.environ.get("SAYSO_TEST_RUNS", "1"))
SHORT, LONG = 180, 400  # moves

# Few seeds reach all these states in a short run. Changed moves need other seeds, or a longer run.
SEEDS = {"sqlite": 618, "postgresql": 1105}
DEEP_STATES = {
    "ran after step 2",
    "ran after an escalated vote",
    "ran after a correction",
    "ran after a vote in a batch by passkey",
    "a revision of what had votes",
    "a step decided again",
    "a vote regained",
    "a vote lost before the claim",
    "pending, loses its votes",
    "approved, loses its votes",
    "refused: before their step",
    "refused: before the escalation",
    "refused: a second step",
    "refused: a second step, after a lapsed vote",
    "refused: the requester",
    "refused: no passkey",
    "refused: not signed for",
    "refused: not together",
    "refused: superseded in a batch",
    "tried when ran",
    "tried when revoked",
}


def explore(world, seed, moves):
    """Make the moves, and return how many approvals came into each state of interest."""
    machine = Machine(world, seed)
    try:
        for _ in range(moves):
            machine.move()
    except Exception as failure:
        failure.add_note("\n".join(["The moves:", *machine.log]))
        failure.add_note(f"To repeat this: make explore SEED={seed} RUNS=1")
        raise
    return machine.seen


@pytest.fixture(scope="module")
def tally():
    yield (seen := Counter())
    print("", *(f"{count:6} {what}" for what, count in sorted(seen.items())), sep="\n")


if FIRST_SEED is None:

    def test_the_promises_hold_after_every_move(world, database):
        seen = explore(world, SEEDS[database], SHORT)

        assert not DEEP_STATES - seen.keys()

else:

    @pytest.mark.parametrize("seed", range(int(FIRST_SEED), int(FIRST_SEED) + RUNS))
    def test_the_promises_hold_with_a_new_seed(world, seed, tally):
        tally.update(explore(world, seed, LONG))
