"""An order of many short lines fits the limits, which count values as well as bytes."""

from sayso.guard import Draft
from tests.support.adopter import adopt
from tests.support.wire import Purchase, ok


def test_an_order_of_5000_lines_is_proposed_and_asked_for(world, agent):
    price = {"amount": "1.00", "currency": "MXN"}
    line = {"name": "Carton, 40 cm", "quantity": 1, "unit_price": price, "amount": price}
    lines = [{"sku": f"EMP-{number:04}", **line} for number in range(5000)]

    def describe(db, args, caller):
        return Draft(title="Buy", summary={"total": price}, terms={"lines": args.lines})

    adopt(world, describe=describe)

    proposal = ok(agent.propose(lines=lines), 201)

    assert proposal["terms"]["lines"] == lines
    assert agent.state(Purchase(proposal, ok(agent.ask(proposal)))) == "pending"
