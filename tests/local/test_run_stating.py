"""What `sayso run` shows: each word, each shown file whole, and each bound file's hash."""

import hashlib
import os
import subprocess
from pathlib import Path

import pytest

from sayso.errors import Invalid
from sayso_cli.run.stating import Job
from tests.support.approver import words_on

ODD_WORDS = [
    *("", " ", "a b", "a", "b", "it's", "a\nb", "a\\nb", "a\rb", "a\tb", "$(x)", "*", "a’ ‘b"),
    *("\udcff", "\ufffd", "\\377", "$'\\377'", "\udcff7", "\xff", "\udcc3", "'\\\udcff\n"),
    *("\x1b[2K", "a\u202eb", "a\u200bb", "a\xa0b"),
]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def state(*words, shown=(), bound=()):
    return Job("deploy", None, ["true", *words], shown, bound).state()


def test_a_shell_reads_the_shown_command_back_as_the_same_bytes():
    terms = state(*ODD_WORDS).terms

    echoed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {terms['command']}"])

    assert echoed.split(b"\0")[1:-1] == [os.fsencode(each) for each in ODD_WORDS]
    assert all(char.isprintable() or char in "\n\t" for char in terms["command"])
    assert len(set(terms["words"])) == 1 + len(ODD_WORDS)


def test_a_title_has_the_whole_command_or_none_of_it():
    titles = [state(word).title for word in ("a b", "x" * 60, "a\nb")]

    assert titles == ["Run true 'a b'", "Run a command", "Run a command"]


def test_no_name_of_a_file_or_a_folder_passes_for_another(monkeypatch):
    Path("a\udcff").mkdir()
    monkeypatch.chdir("a\udcff")
    names = ["command", "\udcff.txt", "$'\\377.txt'", "a\n.txt"]
    for name in names:
        Path(name).write_text("text")

    terms = state(shown=names).terms

    assert (terms["command"], terms["directory"][-7:]) == ("true", "/a\\377'")
    shown = [name for name, value in terms.items() if value == "text"]
    assert shown == ["./command", r"$'\377.txt'", r"$'$\'\\377.txt\''", r"$'a\n.txt'"]


DIFF = "--- a\n+++ b\n@@ -1 +1 @@\n-x\n+y\n"


@pytest.mark.parametrize(
    ("name", "text", "kind", "language"),
    [
        ("plan.txt", "\x1b[31m-\x1b[0m destroy\n", "code", "ansi"),
        ("change.PATCH", DIFF, "diff", None),
        ("change.txt", DIFF, "diff", None),
        ("disguised.sh", DIFF, "code", "sh"),
        ("./disguised", DIFF, "code", None),
        ("./plan", "\x1b[31m-\x1b[0m destroy\n", "code", "ansi"),
        ("no-comment.sh", "echo \x1b[m# ; rm a\n", "code", "sh"),
        ("./no-comment", "#!/bin/sh\necho \x1b[m# ; rm a\n", "code", None),
        ("./coloured-start", "\x1b[m#!/bin/sh\n\x1b[m# ; rm a\n", "code", None),
        ("0042.sql", "DROP TABLE a;\r\n", "code", "sql"),
        ("./Dockerfile", "FROM scratch", "code", "docker"),
        ("notes.ü", "", "code", None),
    ],
)
def test_a_shown_file_is_whole_and_drawn_as_what_it_is(name, text, kind, language):
    Path(name).write_bytes(text.encode())

    statement = state(shown=[name])

    show = statement.display[name]
    assert (statement.terms[name], show.kind, show.language) == (text, kind, language)


def test_an_executable_file_is_never_coloured():
    Path("deploy").write_text("\x1b[m# ; rm a\n")
    Path("deploy").chmod(0o755)

    assert state(shown=["./deploy"]).display["./deploy"].language is None


def test_a_byte_order_mark_is_not_drawn_but_is_bound():
    Path("a.sql").write_bytes(raw := b"\xef\xbb\xbfSELECT 1")

    terms = state(shown=["a.sql"]).terms

    assert terms["a.sql"] == "SELECT 1"
    assert terms["bound_files"] == {"a.sql": f"sha256:{hashlib.sha256(raw).hexdigest()}"}


@pytest.mark.parametrize(
    ("raw", "cause"),
    [
        (b"PK\x03\x04\0", "binary"),
        ("plan".encode("utf-16"), "is UTF-16. Save it as UTF-8"),
        ("plan".encode("utf-16-le"), "binary or UTF-16"),
        ("a\naño".encode("cp1252"), "not UTF-8, from line 2"),
        (b"x" * (2**20 + 1), "larger than the 1048576 bytes"),
    ],
    ids=lambda it: it if isinstance(it, str) else "",
)
def test_what_cannot_be_shown_truly_is_refused_and_can_be_bound(raw, cause):
    Path("a.txt").write_bytes(raw)

    with pytest.raises(Invalid, match=f"a.txt .*{cause}.* --bind"):
        state(shown=["a.txt"])
    assert (
        state(bound=["a.txt"])
        .terms["bound_files"]["a.txt"]
        .endswith(hashlib.sha256(raw).hexdigest())
    )


@pytest.mark.parametrize("how", ["shown", "bound"])
def test_only_a_regular_file_is_taken(how):
    os.mkfifo("pipe")

    for path, cause in {
        "pipe": "a pipe",
        "/dev/zero": "device",
        ".": "directory",
        "x": "No such",
    }.items():
        with pytest.raises(Invalid, match=cause):
            state(**{how: [path]})


def test_the_number_of_shown_files_and_the_length_of_their_paths_are_limited():
    for paths, cause in [(["a"] * 51, "At most 50"), (["a/" * 128], "at most 255")]:
        with pytest.raises(Invalid, match=cause):
            state(shown=paths)


def test_the_page_has_all_of_it_with_colour_and_no_alarm(world, runs):
    (runs.folder / "plan.txt").write_text("\x1b[31m-\x1b[0m <b>database</b>\nPlan: 1 to destroy\n")
    (runs.folder / "plan.tfplan").write_bytes(b"\0")
    options = ("--title=Apply in production", "--show=plan.txt", "--bind=plan.tfplan")
    run = runs.start(*options, command=["echo", "a b", "\udcff"])

    page = world.person("ana").http.get(run.link())

    expected = ["Apply in production", "echo 'a b' $'\\377'", str(runs.folder), os.uname().nodename]
    expected += ["- <b>database</b>", hashlib.sha256(b"\0").hexdigest()]
    assert [each for each in expected if each not in words_on(page)] == []
    assert ('class="red"' in page.text, "U+001B" in page.text) == (True, False)
