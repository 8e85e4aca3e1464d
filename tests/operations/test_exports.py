"""What a list of people means, as a directory exports it or as someone types it."""

import json

import pytest

from authz_server.admin import people_csv
from sayso import ConfigError
from tests.operations.test_commands import said, sayso, toml  # noqa: F401

pytestmark = pytest.mark.usefixtures("toml")

KIM = ("kim.oda", "Kim Oda", "kim.oda@corp.example")
ENTRA = """\
userPrincipalName,displayName,surname,mail,givenName,id,userType,accountEnabled,state,companyName
Kim.Oda@corp.example,Kim Oda,Oda,kim.oda@corp.example,Kim,oid-1,Member,True,Suspended,Corp
left@corp.example,Left,,,,oid-2,Member,False,,Corp
"""
EXPORTS = {
    "Entra": ENTRA,
    "Microsoft 365": """\
Block credential,Display name,First name,Last name,User principal name
False,Kim Oda,Kim,Oda,kim.oda@corp.example
True,Left,,,left@corp.example
""",
    "Google Workspace": """\
First Name [Required],Last Name [Required],Email Address [Required],Password [Required],\
New Primary Email [UPLOAD ONLY],Status [READ ONLY],Recovery Email,New Status [UPLOAD ONLY]
Kim,Oda,kim.oda@corp.example,****,,Active,kim@home.example,
Left,Us,left@corp.example,****,,Suspended,,
""",
    "Okta's password health": """\
User,Login,Status,Activation Date,Authentication Source,Last Login,Last Password Change
Kim Oda,kim.oda@corp.example,PASSWORD_EXPIRED,2026-01-05,OKTA,,
Left,left@corp.example,DEPROVISIONED,,OKTA,,
""",
    "Okta's user accounts": """\
User fullname,Okta username,Primary Email,Okta user status,Status change date
Kim Oda,kim.oda@corp.example,kim.oda@corp.example,Locked out,
Left,left@corp.example,left@corp.example,Staged,
""",
    "Okta's attributes": """\
login,firstName,lastName,email,displayName,nickName,secondEmail,userType,status
kim.oda@corp.example,Kim,Oda,kim.oda@corp.example,,K,kim@home.example,,ACTIVE
left@corp.example,Left,,left@corp.example,,,,,SUSPENDED
""",
}


def tried(text, options="--dry-run"):
    return sayso(f"people import - --json {options}", input=text.encode("utf-8-sig"))


def read(text, *fields, options="--dry-run"):
    fields = fields or ("username", "name", "email")
    return [tuple(each[field] for field in fields) for each in said(tried(text, options))]


def test_a_directorys_export_gives_its_active_accounts():
    for kind, export in EXPORTS.items():
        assert read(export.replace("\n", "\r\n")) == [KIM], kind
        assert "left out 1 account(s) that the file marks as inactive" in tried(export).stderr


def test_usernames_are_made_from_addresses_and_never_clash():
    logins = ["kim@a.example", "kim@b.example", "o'neil@a.example", "jo_x.example#EXT#@a.example"]

    assert read("\n".join(["userPrincipalName", *logins]), "username", "email") == [
        ("kim.a.example", "kim@a.example"),
        ("kim.b.example", "kim@b.example"),
        ("oneil", "o'neil@a.example"),
        ("jo_x.example", None),
    ]
    assert read("username,name\nKim.Oda@corp.example,Kim Oda") == [KIM]


def test_names_keep_their_spelling_in_any_script():
    names = ["امیر\u200cعلی حسنی", "ශ්\u200dරියානි", "प्रिया शर्मा", "山田 太郎", "ᠨᠠᠷ\u180eᠠ"]
    rows = [f"p{number},{name}" for number, name in enumerate([*names, "\u200fדנה\u200e"])]

    assert read("\n".join(["username,name", *rows]), "name") == [(it,) for it in [*names, "דנה"]]
    for hidden in ("Ana\u202eanel", "An\u200ca", "Ana\x1b[2J"):
        assert "Line 2: A name has" in tried(f"username,name\nana,{hidden}").stderr


def test_what_people_type_is_read_as_they_meant_it():
    files = {
        'username,name\nlena,"Smith, Lena" \n': "Smith, Lena",
        'username,name,x\nlena, "Smith, Lena" ,1\n': "Smith, Lena",
        'username,name\nlena,Lena "Bud" Smith\n': 'Lena "Bud" Smith',
        'username,name\nlena,"Bud" Smith\n': "Bud Smith",
        'username\tname\tx\nlena\t"Lena ""B"""\t"1"\n': 'Lena "B"',
        'username,name,Notes\nlena,"Lena\nSmith","1 Main St,\nSpringfield, IL, US"\n': "Lena Smith",
        "username,Team,Notes,First name,Last name\nlena,Ops,,Lena,Smith\n": "Lena Smith",
        "Email\nusername,Display name,name,Status,Status\nlena,L,Lena,Married,\n": "Lena",
    }
    for text, name in files.items():
        assert read(text, "username", "name") == [("lena", name)], text


def test_a_broken_quote_names_the_line_where_it_opens():
    rest = [
        '"Smith, Lena,auditor\nmarc,Marc,auditor\nnoor,"Khan Noor",approver\n',
        '"Smith, Lena,auditor\nmarc,Marc,auditor\nnoor,"",approver\n',
        '"Smith,auditor\nmarc,Marc,auditor\nnoor,Noor",approver\n',
        '"Smith, Lena,"auditor"\n',
        'Lena,"auditor',
        'Lena,"auditor\n' + "marc,Marc,auditor\n" * 10_000,
    ]
    for each in rest:
        with pytest.raises(ConfigError, match=r"^Line 4: "):
            people_csv.read(f"Staff\nusername,name,roles\nal,Al,\nlena,{each}".encode(), print)


def test_a_role_that_is_a_slip_adds_nobody_and_one_that_is_only_new_is_granted():
    for slip in ("Former approver", "not approver", "auditor, approver no more", "aprover"):
        assert "Line 3: " in tried(f'username,roles\nal,\nlena,"{slip}"', "").stderr
    cells = {
        "Approver auditor": ["approver", "auditor"],
        "approver finance-lead": ["approver", "finance-lead"],
        "approver\nlegal": ["approver", "legal"],
        "legal treasury; approver-eu": ["approver-eu", "legal", "treasury"],
    }
    for cell, roles in cells.items():
        assert read(f'username,roles\nlena,"{cell}"', "roles") == [(roles,)]
    assert len(said(sayso("people list --json"))) == 1


def test_an_export_whose_status_cannot_be_read_adds_nobody():
    ran = tried(ENTRA.replace("False", "FALSCH"))

    assert ran.exit_code == 1 and "Line 3: 'FALSCH' under 'accountEnabled'" in ran.stderr


def test_next_months_export_adds_only_the_new_and_links_them():
    link = "--issuer https://login.corp.example/"
    assert read(ENTRA, options=link) == [KIM]
    later = ENTRA.replace("kim.oda@", "kim.sato@") + "jo@corp.example,Jo,,,,oid-3,Member,True,,\n"

    assert "Line 2: That person is here already, as kim.oda" in tried(later, link).stderr
    assert (
        "Line 4: --issuer needs"
        in tried(later.replace("oid-3", ""), f"{link} --skip-existing").stderr
    )
    assert read(later, "username", options=f"{link} --skip-existing") == [("jo",)]

    [jo] = json.loads(sayso("people list jo --json").stdout)
    assert jo["accounts"] == ["oid-3 at https://login.corp.example"]
    namesake = tried("email\njo@other.example", "--skip-existing")
    assert "Line 2: That username is taken" in namesake.stderr


@pytest.mark.parametrize("mark", ["✗", "-"])
def test_a_symbol_is_not_taken_for_a_blank_status(mark):
    ran = tried(f"email,active,roles\nb@shop.example,{mark},approver\n")

    assert ran.exit_code == 1 and "does not say whether the account is active" in ran.stderr
