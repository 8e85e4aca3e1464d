"""An operator's slip is refused with its cause, or pointed out, and costs nothing."""

import json
import os
from pathlib import Path

import pytest
from click.testing import CliRunner

from sayso import ConfigError
from sayso.formats.keys import SigningKey
from sayso_cli.main import main


def sayso(*arguments, **options):
    return CliRunner().invoke(main, arguments, catch_exceptions=False, **options)


def done(*arguments, **options):
    ran = sayso(*arguments, **options)
    assert ran.exit_code == 0, ran.output
    return ran


@pytest.fixture(autouse=True)
def server(tmp_path, monkeypatch):
    (folder := tmp_path / "our server").mkdir()
    monkeypatch.chdir(folder)
    done("init", "--approver=lena")
    done("resources", "add", "shop", "--url=http://localhost:8000/agent", "--type=refund")
    done("clients", "add", "agent", "--scope=refund:propose")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["backup", ""], "exists already"),
        (["backup", "sayso.toml/copy"], "Not a directory"),
        (["check", "-c", ""], "Is a directory"),
        (["init", "-c", "sayso.toml/sayso.toml"], "Not a directory"),
        (["keys", "rotate", "--client", ""], "The name is empty"),
    ],
)
def test_a_wrong_path_or_an_empty_name_is_refused_with_its_cause(arguments, cause):
    before = Path("sayso.toml").read_bytes()

    ran = sayso(*arguments)

    assert ran.exit_code and cause in ran.stderr
    assert Path("sayso.toml").read_bytes() == before


def test_a_private_key_in_place_of_its_path_is_not_shown():
    key = {name: SigningKey.generate().private_jwk[name] for name in ("kty", "crv", "x", "y", "d")}

    with pytest.raises(ConfigError, match="Cannot read the key file"):
        SigningKey.load(f"'{json.dumps(key, separators=(',', ':'))}'")


def test_init_can_be_run_again_after_a_username_was_refused():
    assert sayso("init", "-c", "other/sayso.toml", "--approver=person-1").exit_code == 1

    done("init", "-c", "other/sayso.toml")


def test_after_restore_does_not_pass_for_done_on_a_missing_database():
    Path("sayso.db").rename("restored.db")

    ran = sayso("after-restore")

    assert ran.exit_code == 1 and "The database is empty" in ran.stderr


def test_erasing_says_how_far_back_it_goes_and_asks_apart_from_its_json():
    declined = sayso("audit", "erase", "--older-than=365", input="n\n")
    erased = done("people", "erase", "lena", "--json", input="y\n")

    assert declined.exit_code == 1 and "which was 365s ago" in declined.stderr
    assert json.loads(erased.stdout).keys() == {"id"}


def test_a_key_is_rotated_through_a_link_to_the_file(tmp_path):
    (link := tmp_path / "sayso.toml").symlink_to(Path("sayso.toml").absolute())

    done("keys", "rotate", "-c", str(link))

    listed = json.loads(done("keys", "list", "--json", "-c", str(link)).stdout)
    assert len({each["id"] for each in listed if each["of"] == "server"}) == 2
    done("check", "-c", str(link))


def test_forcing_an_activation_twice_warns_that_the_old_key_is_back():
    os.utime("keys/server.jwk", (1, 1))
    done("keys", "rotate")

    first, second = (done("keys", "rotate", "--activate", "--force") for _ in range(2))

    assert not first.stderr and "keys/server.jwk will sign, though it is older" in second.stderr


def test_a_new_keys_setting_can_be_pasted_though_its_path_has_a_space():
    setting = done("keys", "rotate", "--client=agent").stdout.splitlines()[-1]

    assert setting.endswith("our server/keys/agent-2.jwk'")


def test_a_file_with_dotted_keys_that_cannot_be_edited_is_left_as_it_is():
    Path("sayso.toml").write_text(
        text := 'issuer = "http://localhost:8400"\ndatabase = "sqlite:///sayso.db"\n'
        'clients.agent.keys = ["keys/agent.pub.jwk"]\n'
        'types.deploy.local = true\ntypes.deploy.rules = [{ role = "approver" }]\n'
    )

    ran = sayso("clients", "add", "ci", "--local=deploy")

    assert "by hand" in ran.stderr and Path("sayso.toml").read_text() == text
