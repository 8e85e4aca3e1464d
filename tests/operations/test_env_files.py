"""Env files, as our commands write them and as people edit them."""

import json
import shlex
import string

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from authz_server.admin import operating
from sayso import ConfigError
from sayso.env_files import as_env_file, read_env_file


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("env") / "agent.env"

    def read(text, encoding="utf-8"):
        file.write_bytes(text.encode(encoding))
        return read_env_file(file)

    return read


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("http://localhost:8400", "http://localhost:8400"),
        ("''", ""),
        ("'pa$$word ${HOME} $HOME'", "pa$$word ${HOME} $HOME"),
        ("'a #b#c'", "a #b#c"),
        ("""'it'"'"'s'""", "it's"),
        ("""''"'"' # '"'"''""", "' # '"),
        (r"'\\host\new\'", "\\\\host\\new\\"),
        (r"""'a\'"'"'b'""", r"a\'b"),
        (r"""'{"d": "a\"b\\c\n"}'""", json.dumps({"d": 'a"b\\c\n'})),
        ("' /home/Díaz '", " /home/Díaz "),
    ],
)
def test_a_value_that_the_first_release_wrote_reads_the_same(read, written, value):
    assert as_env_file({"A": value}) == f"A={written}\n"
    assert read(f"A={written}\nB='x y'\n") == {"A": value, "B": "x y"}


@settings(max_examples=100, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text("'\"\\#$ \t\nné{}=" + string.digits[:1]), max_size=3))
def test_any_shell_quoted_value_is_read_back_with_or_without_a_comment(read, values):
    variables = {f"V{index}": value for index, value in enumerate(values)}
    commented = "".join(f"{name}={shlex.quote(it)} # it's\n" for name, it in variables.items())

    assert read(as_env_file(variables)) == read(commented) == variables


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("A=one # the agent's", "one"),
        ('A="one two"  # quoted', "one two"),
        ("A= # nothing yet", ""),
        ("A=one#two", "one#two"),
        ("A=${HOME}", "${HOME}"),
        (r"A=C:\new\keys\agent.jwk", r"C:\new\keys\agent.jwk"),
        ('A={"kty": "EC"}', '{"kty": "EC"}'),
        (r"  export a = '\\host'  ", r"\\host"),
    ],
)
def test_a_line_that_a_person_typed_is_read(read, line, value):
    assert read(line) == {"A": value}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_byte_order_mark_and_line_endings_make_no_difference(read, encoding, newline):
    text = newline.join([r"A='x\'", "", "# mine", "B=two", ""])

    assert read(text, encoding) == {"A": "x\\", "B": "two"}


@pytest.mark.parametrize(
    "line", ["secret", "B: secret", "set B=secret", "$env:B=secret", "B='secret"]
)
def test_a_line_that_is_no_assignment_is_refused_by_its_number_alone(read, line):
    with pytest.raises(ConfigError, match=r"agent\.env, line 4: write NAME=value") as refused:
        read(f"A=1\n\n\n{line}\nC='3'\n")

    assert "secret" not in str(refused.value)


def test_a_file_in_utf_16_is_refused_with_the_cause(read):
    with pytest.raises(ConfigError, match="not UTF-8"):
        read("A=1\n", "utf-16")


def test_the_file_beside_the_configuration_wins_over_the_shell(tmp_path, monkeypatch):
    monkeypatch.setenv("A", "shell")
    monkeypatch.setenv("B", "shell")
    (tmp_path / "sayso.env").write_text("A=file\n")

    found = operating.environment_for(tmp_path / "sayso.toml")

    assert (found["A"], found["B"]) == ("file", "shell")
