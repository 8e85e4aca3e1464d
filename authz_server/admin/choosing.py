"""Deciding whom an operator means by a name or an address, and never adding a person twice.

People share names, and at some providers anyone can choose their own name and address. So only a
username, an id or an address that the operator set is certain. All else is for them to confirm.
"""

from dataclasses import dataclass

from authz_server.admin.operating import transaction
from authz_server.config import Config
from authz_server.directory import finding, people
from authz_server.directory.finding import Card
from authz_server.directory.people import Newcomer, Person
from authz_server.store.transaction import Transaction
from sayso.errors import Invalid
from sayso.ids import folded
from sayso.terminal import printable

MAX_CANDIDATES_SHOWN = 10


@dataclass(frozen=True)
class Match:
    person_id: str
    is_certain: bool
    description: str = ""


def match(config: Config, term: str) -> Match | None:
    """Return the one person who answers to the term, if any. Refuse if several do."""
    with transaction(config, writes=False) as tx:
        if person := by_username_or_id(tx, term):
            return Match(person.id, is_certain=True)
        found = [each for each in finding.cards(tx) if each.answers_to(term)]
        if len(found) > 1:
            raise Invalid(
                f"{term!r} could be {len(found)} people. Give the username of the one you mean.\n"
                + _described(tx, found)
            )
        if not found:
            return None
        return Match(found[0].id, found[0].email == folded(term), _described(tx, found))


def by_username_or_id(tx: Transaction, name: str) -> Person | None:
    return people.by_username(tx, name) or people.by_id(tx, name) if name.isprintable() else None


def named(tx: Transaction, name: str) -> Person:
    """Return the person who has this username or id, or raise `Invalid`."""
    if person := by_username_or_id(tx, name):
        return person
    raise nobody_called(name)


def nobody_called(name: str) -> Invalid:
    return Invalid(f"There is nobody called {name!r}. See `sayso people list`.")


def refuse_if_here_already(tx: Transaction, newcomer: Newcomer) -> None:
    """Refuse a newcomer who may be someone in their tenant, since one person would vote twice."""
    if alike := [each for each in finding.cards(tx, newcomer.tenant) if _may_be(each, newcomer)]:
        raise Invalid(
            f"{newcomer.username} may be here already. Use a username below, or add someone else "
            f"with --new.\n{_described(tx, alike)}"
        )


def check_identity(issuer: str, subject: str) -> None:
    is_a_url = issuer.startswith(("https://", "http://"))
    if not (is_a_url and subject and (issuer + subject).isprintable()):
        raise Invalid("Give a provider's name or an issuer's URL, and a subject of one line.")


def _may_be(card: Card, newcomer: Newcomer) -> bool:
    if newcomer.email in card.addresses or card.answers_to(newcomer.name):
        return True
    # A provider may give a shorter name than the operator does, or only an address.
    theirs = finding.words(card.name)
    return finding.is_made_by_provider(card.username) and (
        (bool(theirs) and theirs <= finding.words(newcomer.name))
        or any(each.partition("@")[0] == newcomer.username for each in card.addresses)
    )


def _described(tx: Transaction, cards: list[Card]) -> str:
    shown, accounts = cards[:MAX_CANDIDATES_SHOWN], finding.accounts(tx)
    lines = [f"  {printable(_line_for(tx, each, accounts[each.id]))}" for each in shown]
    if more := len(cards) - len(shown):
        lines.append(f"  and {more} more, whom `sayso people list NAME` shows")
    if any(each.named_by or each.provider_email for each in shown):
        lines.append(
            "Sayso has not verified what a provider says, and its users may be able to choose it. "
            "Check the account there."
        )
    return "\n".join(lines)


def _line_for(tx: Transaction, card: Card, accounts: list[str]) -> str:
    """Describe a candidate. What a provider says comes last, so it cannot pass for the rest."""
    person = people.by_id(tx, card.id)
    parts = [
        card.username,
        not card.named_by and card.name,
        card.email,
        f"tenant {card.tenant}",
        person and person.disabled and "disabled",
        person and f"roles: {', '.join(sorted(person.roles)) or 'none'}",
        *(f"account {each}" for each in accounts),
    ]
    if claims := [each for each in (card.named_by and card.name, card.provider_email) if each]:
        parts.append(f"the provider says: {', '.join(claims)}")
    return "; ".join(each for each in parts if each)
