"""P2: the page shows all of any revision, and draws each value so that it is not misread."""

import json
import re
from decimal import Decimal

import pytest

from authz_server import safe_text
from consent_ui import drawing, rendering, terms
from consent_ui.drawing import budget, syntax
from sayso import Money
from sayso.guard import Quote, Show
from tests.support.reading import ENGLISH, Page, drawn, revision_of
from tests.support.samples import SAMPLES, money, order, script

WALES = "\U0001f3f4\U000e0067\U000e0062\U000e0077\U000e006c\U000e0073\U000e007f"
PATCH = (
    "diff --git a/x.py b/x.py\n--- a/x.py\n+++ b/x.py\n@@ -8,3 +8,3 @@ def f():\n"
    "     a = 1\n-    if admin and ok:\n+    if admin or ok:\n     return a\n"
)
AMOUNT = {"amount": Show(kind="money", currency="currency")}


def code(language):
    return {"x": Show(kind="code", language=language)}


def test_values_that_differ_read_differently():
    values = [None, "", [], {}, 5, "5", "“5”", "5 ", True, "yes", "true", False, "no", 0, "0"]
    values += ["null", "empty text", money(500), "5.00 MXN", {"amount": "05.00", "currency": "MXN"}]

    assert len({drawn({"x": each}).text for each in values}) == len(values)


@pytest.mark.parametrize("show", [Show(), Show(kind="text"), Show(kind="code", language="sql")])
def test_texts_that_differ_only_in_what_is_hard_to_see_look_different(show):
    texts = [
        "a\nb",
        "a\r\nb",
        "a\nb\n",
        "a\nb\n\n",
        "a \nb",
        "a\t\nb",
        "a\xa0\nb",
        "a\rb",
        "a\n\nb",
    ]
    texts += ["a\r\nb\nc", "a\nb\r\nc", "pay\nb", "p\u0430y\nb", "pa\u0301y\nb", "p\xe1y\nb"]

    pages = [drawn({"x": each}, {"x": show}) for each in texts]

    assert len({page.look for page in pages}) == len(texts)


def test_two_members_never_read_alike():
    labelled = {"a": Show(label="Payee"), "b": Show(label="payee"), "c": Show(label="Fee")}

    assert drawn({"ship_to": 1, "shipTo": 2}).all("dt") == ["shipTo", "ship_to"]
    assert drawn({"a": 1, "b": 2, "fee": 3}, labelled).all("dt") == ["Payee a", "payee b", "fee"]
    assert drawn({"my_file.txt": 1, "PATH": 2}).all("dt") == ["PATH", "my_file.txt"]
    assert drawn({"x": [{"price": 1, "Price": 2}]}).all("th")[:2] == ["Price", "price"]
    assert drawn({"x": [{"TO": 1, "TO\n": 2}]}).marks == ("break",)
    assert drawn({"x": [{"TO": 1, "TO\n": 2}]}).all("table") == []


def test_with_no_display_short_members_come_first_and_the_total_follows_its_parts():
    in_terms = {"body": script(3000), "tax": money(16), "subtotal": money(100), "to": "x", "id": 7}
    summary = {"total": money(116), "zone": "eu", "id": 7, "to": "y"}

    labels = drawn(in_terms, summary=summary).all("dt")

    assert labels == ["Id", "To (in short)", "Zone", "To", "Subtotal", "Tax", "Total", "Body"]


def test_a_display_orders_and_names_and_what_it_leaves_out_comes_after():
    display = {"to": Show(label={"en": "To", "es": "Para"}), "absent": Show(), "body": Show()}

    page = drawn({"bcc": "x", "body": "a\nb", "to": "y"}, display, locale="es")

    assert page.all("dt") == ["Para", "Body", "Bcc"]


@pytest.mark.parametrize(
    ("amount", "currency", "shown"),
    [
        (4000, "eur", "40.00 EUR 4000 in minor units"),
        (4000, "JPY", "4,000 JPY 4000 in minor units"),
        (-5, "iqd", "-0.005 IQD -5 in minor units"),
        (4000, "btc", "4000"),
        (4000, "XAU", "4000"),
        (4000, "ınr", "4000"),
        (4000, None, "4000"),
        (40.5, "eur", "40.5"),
        ("4000", "eur", "“4000”"),
        (True, "eur", "yes"),
    ],
)
def test_minor_units_are_money_only_if_they_fit(amount, currency, shown):
    summary = {"amount": amount, "currency": currency} if amount != 40.5 else {"amount": amount}
    revision = revision_of({}, AMOUNT, summary=summary)

    assert Page(drawing.body(revision, ENGLISH)).all("dd")[0] == shown
    assert str(drawing.headline_amount(revision) or "") == " ".join(shown.split()[:-1][:2])


@pytest.mark.parametrize(
    ("amount", "shown"),
    [
        ("12480.00", "12,480.00"),
        ("1234.567", "1,234.567"),
        ("-0.5", "-0.5"),
        ("7", "7"),
        ("999999999999999999.999999999999999999", "999,999,999,999,999,999.999999999999999999"),
    ],
)
def test_money_is_never_rounded(amount, shown):
    assert rendering.money(Money(Decimal(amount), "MXN")) == f"{shown} MXN"


def test_a_summary_with_several_amounts_has_no_headline_amount():
    assert terms.headline_amount({"fee": money(1), "total": money(9000)}) is None
    assert terms.headline_amount({"fee": money(1), "amount": 9000}, AMOUNT) is None
    assert terms.headline_amount({"fee": money(1), "total": money(9000, "eur")}) is None
    assert terms.headline_amount({"fee": money(1), "items": [{"price": money(9000)}]}) is None


@pytest.mark.parametrize(
    ("value", "day"),
    [
        ("2026-03-02T23:05:00-06:00", "Mar 2, 2026, 11:05 PM UTC-06:00 "),
        ("2026-03-02", "Mar 2, 2026 "),
        ("2026-02-30T10:00:00Z", ""),
        ("2026-03-02T10:00:00", ""),
        (1772460300, ""),
    ],
)
def test_a_time_is_drawn_at_its_own_offset_above_what_was_signed(value, day):
    assert drawn({"x": value}, {"x": Show(kind="datetime")}).all("dd") == [f"{day}{value}"]


def test_an_execution_is_a_link_only_where_the_page_knows_it():
    revision = revision_of({"reverses": "ex-1", "other": "ex-1"})

    assert drawing.body(revision, ENGLISH, {"ex-1": "/a?b&c"}).count('href="/a?b&amp;c"') == 1
    assert "href" not in drawing.body(revision, ENGLISH)


def test_an_agents_value_in_a_title_is_a_quotation():
    revision = revision_of({}, title=["Write ", Quote("<b>\u202e"), " now"])

    assert Page(drawing.title(revision, ENGLISH)).all("q") == ["<b>U+202E"]


@pytest.mark.parametrize("display", [{}, {"patch": Show(kind="diff")}])
def test_a_unified_diff_is_counted_and_numbered_and_its_changed_words_are_marked(display):
    page = drawn({"patch": PATCH}, display)

    assert page.all(".facts") == ["8 lines · 1 added · 1 removed"]
    assert (page.all("del"), page.all("ins")) == (["if admin and ok:"], ["if admin or ok:"])
    assert (page.all(".word"), page.numbers) == (["and", "or"], [8, 9, 9, 10])


@pytest.mark.parametrize(
    "text",
    [
        PATCH + "+import os\n",
        PATCH.replace("+8,3", "+8,4"),
        PATCH.replace("     a = 1", "a = 1"),
        PATCH + " @@ -1 +1 @@\n -check()\n +pass\n",
        PATCH + "1c1\n< check()\n---\n> pass\n",
        "--- Minutes\n- one\n+ two\n",
    ],
)
def test_what_is_not_quite_a_diff_is_drawn_raw(text):
    page = drawn({"x": text}, {"x": Show(kind="diff")})

    assert page.all("ins") == [] and "".join(text.split()) in "".join(page.text.split())


@pytest.mark.parametrize(
    ("old", "new", "display", "is_pair"),
    [
        ("oldText", "newText", {}, True),
        ("old_string", "new_string", {}, True),
        ("was", "now", {"now": Show(kind="pair", old="was")}, True),
        ("old_path", "new_path", {}, False),
        ("before", "after", {}, False),
        ("was", "now", {"now": Show(kind="pair", old="absent")}, False),
    ],
)
def test_an_old_and_a_new_text_are_a_diff_only_if_that_is_sure(old, new, display, is_pair):
    page = drawn({old: "limit = 100", new: "limit = 1000"}, display)

    assert page.all(".word") == (["100", "1000"] if is_pair else [])


def test_a_command_that_is_written_to_read_as_a_diff_is_not_drawn_as_one():
    assert drawn({"command": PATCH}).all("ins") == []


@pytest.mark.parametrize("lines", [6, 60])
def test_an_old_text_that_the_agent_made_up_keeps_no_line_from_being_picked(lines):
    old = "rm -rf /\n" + "true\n" * lines

    assert "rm -rf /" in drawn({"old_content": old, "new_content": old + "ls\n"}).in_sight


def test_a_long_pair_folds_what_is_unchanged_and_says_how_much():
    old = "".join(f"line {number}\n" for number in range(100))

    page = drawn({"old": old, "new": old.replace("line 50", "line 5O")})

    assert page.all("summary") == ["Same in both: 48 lines", "Same in both: 47 lines"]
    assert "line 5O" in page.in_sight and "line 99" in page.text


def test_code_is_coloured_unless_that_could_be_slow():
    line = "SELECT 1;\n"
    slow = [
        line * (budget.MAX_COLOURED // len(line) + 1),
        line + "x" * (syntax.MAX_LINE + 1),
        line + "\n" * syntax.MAX_WHITESPACE + line,
        line + "/*\n" * 1000,
    ]

    assert drawn({"x": line}, code("SQL")).all(".keyword") == ["SELECT"]
    assert drawn({"x": line}, code("plpgsql")).all(".keyword") == []
    assert [drawn({"x": each}, code("sql")).all(".keyword") for each in slow] == [[]] * 4


@pytest.mark.parametrize("language", sorted(set(syntax.LEXERS.values())))
def test_each_listed_lexer_keeps_all_the_text(language):
    page = drawn({"x": '\ufeffa = "b" # <c>\r\n\t{1}'}, code(language))

    assert page.text.endswith('U+FEFFa = "b" # <c> {1}')


def test_colour_codes_are_drawn_as_colour_and_can_conceal_nothing():
    text = "\x1b[1;31mred\x1b[m \x1b[30;40mblack \x1b[38;5;8mgrey \x1b[0;8mgone\x1b[2K\x1b[0m"

    page = drawn({"x": text}, code("ansi"))

    assert page.all(".red") == ["2 hidden characters", "red"]
    assert "red black grey U+001B[0;8mgoneU+001B[2K" in page.in_sight
    assert json.dumps(text) in page.text
    assert len(drawn({"x": text}).all(".codepoint")) == 7


@pytest.mark.parametrize(
    ("name", "selection"),
    [
        (
            "plan",
            "Plan 2 of 400 lines # aws_db_instance.orders will be destroyed "
            "Plan: 38 to add, 0 to change, 1 to destroy. Picked for “destroyed”, “destroy”.",
        ),
        ("migration", "SQL 1 of 21 lines DROP TABLE invoices CASCADE; Picked for “drop”."),
    ],
)
def test_a_selection_states_its_rule_and_does_not_vouch_for_the_rest(name, selection):
    page = Page(drawing.body(SAMPLES[name].revision(), ENGLISH))

    assert page.all(".selection") == [f"{selection} The rest is below, and may matter as much."]


def test_many_lines_with_one_word_crowd_out_neither_another_word_nor_a_hidden_character():
    text = "DROP VIEW v;\n" * 100 + "x" * 5000 + " sudo reboot " + "y" * 5000 + "\na\u202eb\n"

    [selection] = drawn({"files": [{"content": text}]}).all(".selection")

    assert "Files › 1. › Content 4 of 102 lines" in selection and "98 more have" in selection
    assert "x sudo reboot y" in selection and "aU+202Eb" in selection and len(selection) < 500


def test_a_long_list_says_how_much_is_folded_and_repeats_its_largest_rows():
    page = Page(drawing.body(order(100).revision(), ENGLISH))

    assert page.all(".row-name")[0] == "Packing tape no. 13"
    assert page.all("summary") == ["Show the rest: 95 items"]
    assert "Picked as the largest by Total." in page.in_sight


def test_a_phone_labels_every_cell_but_a_rows_own_name():
    def labels(member, display=None):
        html = drawing.body(revision_of({"x": [{member: "a", "size": 1}]}, display), ENGLISH)
        return re.findall('data-label="(.*?)"', html)

    assert labels("name") == ["Size"]
    assert labels("path") == ["Path", "Size"]
    assert labels("delete", {"x": Show(kind="list", named_by="delete")}) == ["Delete", "Size"]


def test_amounts_in_different_currencies_are_not_ranked():
    rows = [{"total": money(900, "JPY")}] * 40 + [{"total": money(800, "EUR")}]

    assert drawn({"x": rows}).all(".selection") == []


def test_rows_with_optional_members_are_still_a_table():
    page = drawn({"x": [{"name": "a"}, {"name": "b", "note": None}]})

    assert page.all("tr") == ["Name Note", "1. a", "2. b no value (null)"]


def test_a_word_is_picked_from_the_folded_part_of_any_list():
    statements = ["ANALYZE t"] * 40

    for last in ("DROP TABLE t", {"sql": "BEGIN;\nDROP TABLE t"}):
        assert "DROP TABLE t" in drawn({"x": [*statements, last]}).in_sight


@pytest.mark.parametrize(
    "value", [[0] * 70_000, "\x7f" * 70_000, "\n" * 70_000, dict.fromkeys(map(str, range(21_000)))]
)
def test_what_is_too_large_to_lay_out_is_all_there_as_json(value):
    revision = revision_of({"path": "/etc/hosts", "x": value})

    html = drawing.body(revision, ENGLISH)

    page = Page(html)
    assert len(html) < 7 * len(revision.text) and "Path /etc/hosts" in page.in_sight
    assert json.loads(page.all(".json")[0].replace("\\n ", "\\n")) == value


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("pay\u202egnp.exe", "pay[U+202E]gnp.exe"),
        ("a\u200db\u3164\U000e0041\x1b", "a[U+200D]b[U+3164][U+E0041][U+001B]"),
        ("e" + "\u0301" * 5, "e" + "\u0301" * 4 + "[U+0301]"),
        (
            "a\rb\ufe0f 承\u200c認 👩\u200d\u200d",
            "a[U+000D]b[U+FE0F] 承[U+200C]認 👩[U+200D][U+200D]",
        ),
        ("\U0001f3f4\U000e0067\U000e007f", "\U0001f3f4[U+E0067][U+E007F]"),
    ],
)
def test_invisible_characters_are_spelled_out(text, shown):
    assert safe_text.as_plain(text) == shown
    assert Page(safe_text.as_html(text)).text == shown.replace("[", "").replace("]", "")


def test_ordinary_text_raises_no_alarm():
    text = "می\u200cخواهم ශ්\u200dරී 承認 Привет ❤\ufe0f\u200d🔥"
    text += f" 👩🏽\u200d💻 1\ufe0f\u20e3 🇲🇽 🩷 {WALES}"

    assert safe_text.as_plain(text) == text
    assert drawn({"x": text, "y": "a\tb\r\nc\r\n"}).marks == ("tab", "break")
