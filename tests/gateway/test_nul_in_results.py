"""A NUL in an upstream's text is replaced, and the rest of the text reaches the model."""

import pytest

from tests.gateway.several import tool
from tests.support.hosts import text_of, wait_for


@pytest.mark.postgresql
def test_the_model_gets_the_text_of_a_passed_and_of_an_approved_call(several):
    table = several.table("a", tool("look"), tool("write"), approve=["write"], **{"pass": ["look"]})
    host = several.start({"a": table})
    several.servers["a"].says = "Minutes\0 of May"

    passed = host.call("a_look", {})
    approved = wait_for(host, "a_write", several.approve(host.call("a_write", {})))

    for result in (passed, approved):
        assert "Minutes\ufffd of May" in text_of(result) and not result.is_error
