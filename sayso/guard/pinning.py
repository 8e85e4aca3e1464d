"""Verifying the votes ourselves, so that a server in the wrong hands cannot make us act."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from sayso import pinned_passkeys, votes
from sayso.errors import ConfigError
from sayso.problems import Problem
from sayso.revision import Revision

MAX_VOTES = 100


class Pinned:
    """Executes only with `votes` of the people in the `passkeys` file, each signed by a passkey.

    `votes` may be a function of the summary.
    """

    def __init__(
        self,
        passkeys: str | os.PathLike[str],
        *,
        votes: int | Callable[[Mapping[str, Any]], int] = 1,
    ) -> None:
        self._passkeys, self._votes = pinned_passkeys.load(passkeys), votes
        if not callable(votes) and not 1 <= votes <= len(self._passkeys):
            raise ConfigError(
                f"Pinned: votes is from 1 to the {len(self._passkeys)} people in the file."
            )


def check(pinned: Pinned, given: object, revision: Revision, approval_id: str, issuer: str) -> None:
    needed = pinned._votes(revision.summary) if callable(pinned._votes) else pinned._votes
    expected = votes.subject(approval_id, revision.fingerprint, "approve")
    assertions = given[:MAX_VOTES] if isinstance(given, list) else []
    voters = sum(
        any(votes.is_signed(each, expected, issuer, keys) for each in assertions)
        for keys in pinned._passkeys.values()
    )
    if voters < max(needed, 1):
        raise Problem(
            "votes-not-verified", f"It needs {needed} from pinned passkeys, and has {voters}."
        )
