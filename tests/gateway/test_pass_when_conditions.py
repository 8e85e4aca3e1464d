"""The edges of a condition in `pass_when`."""

from sayso.gateway.pass_when import PassWhen


def test_a_condition_of_two_parts_needs_both_and_a_tool_need_not_require_anything():
    rule = PassWhen.model_validate({"copies": {"at_least": 1, "below": 3}})

    rule.check_against({"properties": {"copies": {"type": "integer"}}})

    assert [n for n in range(5) if rule.allows({"copies": n})] == [1, 2]


def test_a_path_may_have_4096_characters():
    rule = PassWhen.model_validate({"path": {"under": "/srv"}})

    assert [rule.allows({"path": "/srv/".ljust(n, "a")}) for n in (4096, 4097)] == [True, False]
