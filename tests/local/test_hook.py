"""`sayso hook` against a real server. `test_hook_process` has what needs a process of its own."""

import json
import os
import re
import threading

import pytest

from sayso_cli.hook import options, patches
from sayso_cli.hook.process import Hook
from tests.local.hooks import (
    COMMAND,
    INPUTS,
    LINK,
    NO_OBJECTION,
    env_file_for,
    open_approvals,
    sent_by,
    why_blocked,
)
from tests.support.approver import words_on
from tests.support.interceptors import losing_replies, pausing
from tests.support.local import local_type
from tests.support.ports import free_ports
from tests.support.threads import at_once, until

each_host = pytest.mark.parametrize("host", INPUTS)

PATCH = """*** Begin Patch
*** Update File: app/limits.py
@@ def limit():
     # in euros
-    return 100
+    return 1000
@@
-DEBUG = False
*** Add File: NOTES
+raised
*** Delete File: audit.py
*** End Patch
"""


def answer_to(host, raw, *arguments):
    return Hook([host, *arguments]).answer(lambda: raw)


@pytest.fixture
def hook(world, tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(options, "GRACE", 60)
    world.restart_server(local_type("shell"))
    given = ("--type", "shell", "--env-file", env_file_for(world, tmp_path))
    return lambda host, raw=None, wait="0": answer_to(
        host, raw or sent_by(host), *given, "--wait", wait
    )


def link_in(host, answer):
    return re.search(LINK, why_blocked(host, answer))[0]


@each_host
def test_tries_join_and_one_approval_lets_one_through(world, hook, host):
    reworded = sent_by(host).replace(b"Apply the plan", b"Try again").replace(b"try-1", b"try-2")
    waiting = why_blocked(host, hook(host))
    [link] = open_approvals(world)
    page = words_on(world.person("ana").http.get(link))

    assert waiting.startswith("Wait.") and link in waiting
    assert re.search(r"the code (\S+)", waiting)[1] in page
    assert COMMAND in page and "/srv/app" in page
    assert ("Apply the plan" in page) == (reworded.count(b"Try again") == 1)
    assert why_blocked(host, hook(host, reworded)) == waiting

    world.person("ana").decide(link, "approve")

    assert hook(host, reworded) == (0, NO_OBJECTION[host], "")
    assert world.reported_reasons() == {"let_through"}
    assert link_in(host, hook(host)) != link


def test_an_approval_is_for_one_session_directory_tool_and_input(world, hook):
    mail = {"tool_name": "mcp__mail__send", "tool_input": {"description": "one", "count": 1}}
    others = [
        {"session_id": "s-2"},
        {"cwd": "/srv"},
        {"tool_name": "mcp__mail__draft"},
        {"tool_input": {"description": "two", "count": 1}},
        {"tool_input": {"description": "one", "count": 1.0}},
    ]
    link = link_in("codex", hook("codex", sent_by("codex", **mail)))
    world.person("ana").decide(link, "approve")

    for other in others:
        assert why_blocked("codex", hook("codex", sent_by("codex", **mail | other)))[:5] == "Wait."
    assert hook("codex", sent_by("codex", **mail)).status == 0


def test_of_calls_that_wait_together_one_goes_through(world, hook):
    link = link_in("codex", hook("codex"))
    asked = threading.Semaphore(0)

    async def counting(app, scope, receive, send):
        await app(scope, receive, send)
        asked.release()

    def approve():
        assert all(asked.acquire(timeout=30) for _ in range(3))
        world.person("ana").decide(link, "approve")

    with world.intercepting("server", "/bc-authorize", counting):
        *answers, _ = at_once(*[lambda: hook("codex", wait="30s")] * 3, approve)

    assert sorted(each.status for each in answers) == [0, 2, 2]


@pytest.mark.parametrize(("decision", "advice"), [("deny", "Stop."), ("changes", "Correct")])
def test_the_model_hears_the_decision_and_the_comment(world, hook, decision, advice):
    world.person("ana").decide(link_in("gemini", hook("gemini")), decision, comment="Plan first")

    told = why_blocked("gemini", hook("gemini"))

    assert told.startswith(advice) and '"Plan first"' in told and "sayso_revises" not in told
    assert world.prompts() == 1


def test_a_corrected_call_is_shown_with_what_changed(world, hook):
    def page_of(**changes):
        link = link_in("codex", hook("codex", sent_by("codex", **changes)))
        return world.person("ana").http.get(link).text

    world.person("ana").decide(link_in("codex", hook("codex")), "changes", comment="Plan first")
    plan = {"tool_input": {"command": "terraform plan"}}

    assert "Plan first" not in page_of(session_id="s-2", **plan) + page_of(tool_name="mcp__a__b")
    assert all(it in page_of(**plan) for it in ("Plan first", "Changed since revision 1"))


def test_an_mcp_tool_with_a_built_in_name_asks_and_is_approved_for_its_own_server(world, hook):
    def call_to(server):
        context = {"server_name": server, "tool_name": "read_file", "url": "http://a/?key=hunter2"}
        return hook("gemini", sent_by("gemini", tool_name="read_file", mcp_context=context))

    link = link_in("gemini", call_to("staging-files"))
    assert "staging-files" in world.person("ana").http.get(link).text
    world.person("ana").decide(link, "approve")

    assert [call_to(it).status for it in ("production-files", "staging-files")] == [2, 0]
    assert "hunter2" not in world.everything_stored()


def test_a_claim_whose_answer_is_lost_blocks(world, hook):
    world.person("ana").decide(link_in("codex", hook("codex")), "approve")

    with world.intercepting("server", "/oauth/claim", losing_replies()):
        assert why_blocked("codex", hook("codex")).startswith("Stop.")


def test_the_page_shows_all_of_a_write_an_edit_and_a_patch(world, hook):
    def page_of(host, tool, given):
        answer = hook(host, sent_by(host, tool_name=tool, tool_input=given))
        return world.person("ana").http.get(link_in(host, answer))

    odd = {"content": "a = 1\nb = 2\n", "file_path": "/srv/x.py", "id": 2**70, "end": "\0<b>"}
    edit = {"file_path": "/srv/x.py", "old_string": "a = 100\n", "new_string": "a = 1000\n"}

    written = words_on(page_of("claude-code", "Write", odd))
    edited = page_of("gemini", "replace", edit)
    patched = page_of("codex", "apply_patch", {"command": PATCH})

    assert written.index("File path") < written.index("b = 2")
    assert str(2**70) in written.replace(",", "") and "<b>" in written
    for page in (edited, patched):
        assert "<del" in page.text and "<ins" in page.text
    assert "Change 3 files" in words_on(patched) and "*** End Patch" in words_on(patched)


def test_a_patch_is_drawn_as_changes_only_if_it_has_one_reading():
    update = {"path": "app/limits.py", "action": "update"}
    context = "    # in euros\n    return "

    assert patches.changes_in(PATCH) == [
        update | {"after": "def limit():", "old": context + "100\n", "new": context + "1000\n"},
        update | {"old": "DEBUG = False\n", "new": ""},
        {"path": "NOTES", "action": "add", "old": "", "new": "raised\n"},
        {"path": "audit.py", "action": "delete"},
    ]
    nested = patches.changes_in(PATCH.replace("@@ def", "@@ class A:\n@@ def"))
    assert nested[0]["after"] == "class A:\ndef limit():"
    for line in ("  *** Delete File: keys", " @@ main", "*** Copy File: a", "text", ""):
        assert patches.changes_in(PATCH.replace("     # in euros", line)) is None
    assert patches.changes_in(PATCH + "more\n") is None


def test_no_server_a_bad_key_and_a_wrong_type_block_each_host(world, hook, tmp_path, monkeypatch):
    def told(type_name="shell"):
        given = ["--type", type_name, "--env-file", str(tmp_path / "laptop.env"), "--wait", "0"]
        [reason] = {why_blocked(it, answer_to(it, sent_by(it), *given)) for it in INPUTS}
        assert reason.startswith("Stop.") and "The hook failed" not in reason
        return reason

    assert "type" in told("deploy")
    env_file_for(world, tmp_path, key="other-agent")
    assert "client" in told()
    env_file_for(world, tmp_path, key="missing")
    assert "missing.jwk" in told()
    world.issuer = f"http://localhost:{free_ports()}"
    monkeypatch.setattr("sayso.agent.wire.ATTEMPTS", 1)
    env_file_for(world, tmp_path)
    assert world.issuer in told()
    assert world.prompts() == 0


def test_a_call_too_large_for_a_page_is_to_be_corrected(hook):
    large = sent_by("codex", tool_input={"command": "x" * 2_000_000})

    assert "larger than" in why_blocked("codex", hook("codex", large))


@pytest.mark.parametrize(
    ("path", "status", "words"),
    [
        ("/bc-authorize", 2, "did not answer in time"),
        ("/oauth/claim", 2, "did not answer in time"),
        ("/oauth/report", 0, ""),
    ],
)
def test_a_stalled_server_is_not_waited_for(world, hook, monkeypatch, path, status, words):
    world.person("ana").decide(link_in("codex", hook("codex")), "approve")
    stalled, released, before = threading.Event(), threading.Event(), set(threading.enumerate())

    def deadline_passes_in_the_stall(self, seconds):
        assert not seconds or stalled.wait(30)
        return 0

    monkeypatch.setattr(Hook, "_left_of", deadline_passes_in_the_stall)
    stall = pausing(before=lambda: (stalled.set(), released.wait(30)))
    with world.intercepting("server", path, stall):
        answer = hook("codex")
        released.set()
        until(lambda: all(it.name != "hook" for it in set(threading.enumerate()) - before))

    assert answer.status == status and words in answer.stderr
    assert world.reported_reasons() == {"not_run" if status else "let_through"}


@each_host
def test_a_stalled_input_and_a_bug_block(host, monkeypatch):
    assert "ZeroDivisionError" in why_blocked(host, Hook([host, "--type=t"]).answer(lambda: 1 / 0))

    monkeypatch.setattr(options, "GRACE", 0)
    released = threading.Event()
    answer = Hook([host, "--type=t", "--wait=0"]).answer(released.wait)
    released.set()

    assert "did not send" in why_blocked(host, answer)


@each_host
def test_a_wrong_option_blocks(host):
    causes = {
        "--type t --tols shell": "--tols",
        "--type": "requires argument",
        "--tool shell": "needs --type",
        "--type t --type u": "twice",
        "--type t --tool=": "no value",
        "--type t --tool --wait=1": "no value",
        "--type t --command git push": "'push' is not an option",
        "--type t --wait soon": "--wait",
        "--type t --wait 2h": "at most 1h",
        "--type t --env-file /nowhere": "/nowhere",
    }
    for given, cause in causes.items():
        assert cause in why_blocked(host, answer_to(host, sent_by(host), *given.split()))
    status, stdout, stderr = answer_to(host.upper(), sent_by(host), "--type", "t")
    assert (status, stdout) == (2, "") and host in stderr


def test_a_mistake_in_printing_the_settings_is_told_to_a_person_and_prints_no_json():
    answer = answer_to("codex", b"", "--type", "t", "--env-file", "/nowhere", "--print-settings")

    assert tuple(answer) == (2, "", "`sayso hook`: there is no file '/nowhere'.\n")


@each_host
def test_input_that_is_not_a_whole_call_blocks_even_if_no_tool_asks(host):
    def answer(raw):
        return answer_to(host, raw, "--type", "t", "--pass-tool", "*")

    good = sent_by(host)
    needed = ("tool_", "tool", "session", "conversation", "hook_event")
    garbage = [b"", b"\xff\xfe", b"[]", b"null", b"[" * 100_000, good[:-1], good + good]
    garbage += [good + b" " * 10_000_000, good[:-1] + b', "cwd": "/"}']
    garbage += [sent_by(host, hook_event_name="PostToolUse")]
    garbage += [
        json.dumps({name: it for name, it in INPUTS[host].items() if name != missing}).encode()
        for missing in INPUTS[host]
        if missing.startswith(needed) and missing != "tool_use_id"
    ]

    assert answer(b"\xef\xbb\xbf" + good + b"\r\n") == (0, NO_OBJECTION[host], "")
    for raw in garbage:
        assert why_blocked(host, answer(raw)).startswith("Stop. The hook's input"), raw[:200]


def test_the_options_choose_which_calls_ask(monkeypatch):
    def asks(given, tool, command=None):
        sent = command if isinstance(command, dict) else {"command": command}
        raw = sent_by("claude-code", tool_name=tool, tool_input=sent)
        status, _, reason = answer_to("claude-code", raw, "--type=t", *given)
        return status == 2 and "SAYSO_" in reason  # it got as far as looking for its server

    monkeypatch.setattr(os, "environ", {})
    push, git = ["--command=git push"], ["--pass-command=git *"]
    starts = [f"--pass-command={it}" for it in ("ls*", "git diff*", "cat docs/*")]
    mcp = ["--tool=mcp__*", "--pass-tool=mcp__docs__*"]
    cases = [
        ([], "Read", None, False),
        ([], "Edit", None, True),
        ([], "NewTool", None, True),
        (["--tool=shell"], "PowerShell", "ls", True),
        (["--tool=bash"], "Bash", "ls", True),
        (["--tool=shell"], "Write", None, False),
        (["--tool=Read"], "Read", None, True),
        (mcp, "mcp__mail__send", None, True),
        (mcp, "mcp__docs__find", None, False),
        (push, "Bash", "cd app &&\ngit \t push -f", True),
        (push, "Bash", ["git", "push"], True),
        (push, "Bash", "git status", False),
        (push, "Write", "git push", False),
        (push + git, "Bash", "git push", True),
        (git, "Bash", "git log --oneline", False),
        (git, "mcp__box__run", "git log", True),
        (git, "Bash", {"command": "git log", "description": "Look", "timeout": 5}, False),
        (git, "Bash", {"command": "git log", "dangerouslyDisableSandbox": False}, False),
        (git, "Bash", {"command": "git log", "dangerouslyDisableSandbox": True}, True),
        (git, "Bash", {"command": "git log", "env": {"GIT_PAGER": "rm a"}}, True),
        (push, "Bash", {"command": "ls", "input": "git push"}, True),
        (push, "Bash", {"command": "ls", "description": "Before git push"}, False),
        *((starts, "Bash", it, False) for it in ("ls", "ls -l", "git diff a", "cat docs/a")),
        *((starts, "Bash", it, True) for it in ("ls=1 rm a", "lsof", "git difftool -x rm")),
        (["--pass-command=* --version"], "Bash", "LD_PRELOAD=./a.so ls --version", True),
        *((git, "Bash", f"git log{it}", True) for it in ("; rm a", " $(a)", "\nrm a", " >a", "\n")),
    ]

    assert [each for each in cases if asks(*each[:3]) != each[3]] == []
