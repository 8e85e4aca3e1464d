"""What a person reads who opens their invitation again."""

from tests.support.authenticator import Authenticator


def test_it_leads_to_signing_in_or_to_another_invitation(world):
    invitation, phone = world.invite("ana"), Authenticator(world, world.visitor("ana", "unused"))
    phone.enrol(invitation)

    assert "Make another invitation" in phone.browser.http.get(invitation).text
    assert "Sign in with your passkey" in world.http.get(invitation).text
