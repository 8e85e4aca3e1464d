"""Writing rules: the mistakes that are named, and what the commands say of steps and paths."""

import json

import pytest

from authz_server import config as configuration
from authz_server.policy import review
from authz_server.policy.rules import NoRule, Policy, Rule
from sayso import ConfigError
from tests.support import chains, configs
from tests.support.chains import ESCALATING_MANAGER, FINANCE, MANAGER

ESCALATE = ESCALATING_MANAGER["escalate"]
FIRST_RELEASES_VERSION = "sha256:9d894afdd6867c1ea2ade2ab026f4425c332811db0f8650cb84547a0f5383ab8"


def policy_of(*rules):
    return Policy("write", [Rule.model_validate(each) for each in rules])


def under(folder):
    return {"when": {"path": {"under": folder}}, "role": "editor"}


def test_a_mistake_is_named_with_its_key(world):
    for rule, said in [
        ({"steps": []}, "rules.0.steps"),
        ({"steps": [MANAGER] * 11}, "rules.0.steps"),
        ({"steps": [MANAGER], "role": "a"}, "name who approves"),
        ({"steps": [MANAGER], "count": 2}, "write count in each step"),
        ({"steps": [MANAGER], "escalate": ESCALATE}, "write escalate in each step"),
        ({"steps": [MANAGER, {"rol": "a"}]}, "steps.1.rol.*did you mean role"),
        ({"steps": [MANAGER | {"escalate": {"to": "a"}}]}, "steps.0.escalate.after"),
        (
            {"steps": [FINANCE, ESCALATING_MANAGER], "decide_within": "10m"},
            "steps.1.escalate.after",
        ),
        ({"role": "director", "escalate": ESCALATE}, "escalate.to must be another role"),
        ({"person": "on_behalf_of", "escalate": ESCALATE}, "escalate goes with a role"),
        ({"steps": [{"role": "a", "method": "reauth"}], "together": True}, "together cannot"),
        (under("srv"), "when.path.under.*absolute path"),
        (under("/srv/"), "when.path.under.*absolute path"),
    ]:
        document = configs.merged(world.settings, {"types": {"purchase": {"rules": [rule]}}})
        with pytest.raises(ConfigError, match=f"types.purchase.*{said}"):
            configuration.check(document, world.config_file, world.environment)


def test_a_policys_version_counts_each_new_key_only_where_it_is_set():
    role = {"role": "manager"}
    rules = [
        role,
        role | {"together": True},
        role | {"escalate": ESCALATE},
        role | {"escalate": ESCALATE | {"after": "1m"}},
        {"steps": [MANAGER, FINANCE]},
        {"steps": [FINANCE, MANAGER]},
        under("/a"),
        under("/b"),
    ]

    assert len({policy_of(each).version for each in rules}) == len(rules)
    assert policy_of(role | {"together": False}).version == FIRST_RELEASES_VERSION


def test_under_takes_a_folder_and_all_in_it_and_refuses_a_path_that_is_not_normal():
    policy = policy_of(under("/srv/drafts"), {"role": "administrator"})

    for path in ("/srv/drafts", "/srv/drafts/a b/é..txt", "/srv/drafts/.hidden"):
        assert policy.rule_for({"path": path}).role == "editor"
    for path in ("/", "/srv", "/srv/drafts-old/a", "/srv/Drafts/a", "/x/srv/drafts"):
        assert policy.rule_for({"path": path}).role == "administrator"
    tails = ("/../a", "/..", "/./a", "//a", "/", "/..\\a", "/a\0", "/a\n", "/" + "a" * 4096)
    for path in (*(f"/srv/drafts{it}" for it in tails), "", "a", "~/a", "//srv", None, 5, ["/"]):
        with pytest.raises(NoRule, match="absolute path"):
            policy.rule_for({"path": path})


def test_a_folder_inside_an_earlier_rules_is_never_reached():
    assert list(review.faults(policy_of(under("/a/b"), under("/a"), under("/")))) == []
    [fault] = review.faults(policy_of(under("/a"), under("/a/b"), {"role": "a"}))
    assert "rule 2 is never reached" in fault


def test_a_rule_that_only_a_whole_number_between_listed_ones_meets_is_reached():
    listed = {"when": {"count": {"one_of": [0, 3]}}, "role": "a"}
    between = {"when": {"count": {"below": 3}}, "role": "b"}

    assert list(review.faults(policy_of(listed, between))) == []


def test_an_escaped_number_is_explained_as_it_is_decided():
    policy = policy_of({"when": {"rate": {"above": 1}}, "role": "a"})

    lines, rule = review.explain(policy, {"rate": {"$json": "1.50"}})

    assert rule and lines == ["Rule 1 applies: rate is 1.50, which meets 'above 1'."]


def test_check_warns_of_a_chain_that_todays_people_cannot_complete(world):
    def warnings():
        found = json.loads(world.command("check", "--json").stdout)["warnings"]
        return [it for it in found if "purchase: rule 2" in it and "acme" in it]

    chains.use(world, ESCALATING_MANAGER, FINANCE | {"count": 2})
    world.set_roles("elena")
    world.set_roles("diego")
    world.set_roles("ana", "manager", "finance")
    assert warnings() == [
        "types.purchase: rule 2 escalates in vain: nobody in the tenant acme has the role director"
    ]
    world.set_roles("bruno")
    world.set_roles("carla", "finance", "director")
    assert warnings() == [
        "types.purchase: rule 2 cannot be met: step 1 needs 1 with the role manager or director, "
        "step 2 needs 2 with the role finance, which takes 3 different people, "
        "and the tenant acme has 2"
    ]


def test_the_commands_show_a_chain_and_where_it_stands(world, agent):
    chains.use(world, FINANCE, ESCALATING_MANAGER)
    purchase = agent.pending()
    world.person("carla").post(purchase, "approve")
    explain = ("policy", "explain", "purchase", "total=5.00 MXN")

    explained, listed = world.command(*explain).stdout, world.command("approvals", "list").stdout
    shown = world.command("approvals", "show", purchase.uri).stdout

    assert "Step 2: 1 with the role manager" in explained and "the role director" in explained
    assert "used for 15m." in explained and "Once it has waited 10m," in explained
    assert json.loads(world.command(*explain, "--json").stdout)["rule"]["number"] == 2
    assert "2 of 2: manager" in listed
    assert "complete: 1 of 1 finance, by session (carla)" in shown
    assert "open: 0 of 1 manager, by session; escalates to director at 2" in shown
    assert not world.command("people", "roles", "ana", "--add", "director").stderr
