"""Tries the conditions of the dialplan in docs/switches/freeswitch.md."""

import re
from string import Template
from xml.etree import ElementTree

import pytest

from tests.support.subprocesses import REPOSITORY

PAGE = (REPOSITORY / "docs/switches/freeswitch.md").read_text()
XML = ElementTree.fromstring("<page>" + "".join(re.findall(r"```xml\n(.*?)```", PAGE, re.DOTALL)) + "</page>")


def match(condition, **variables):
    return re.search(condition.get("expression"), Template(condition.get("field")).substitute(variables))


@pytest.mark.parametrize(
    ("decision", "account", "speaker", "passes"),
    [
        ("accept", "1001", "1001", True),
        ("accept", "", "1001", True),
        ("accept", "1001", "10011", False),
        ("accept", "1001", "", False),
        ("accept", "", "", False),
        ("reject", "1001", "1001", False),
        ("", "", "1001", False),
    ],
)
def test_only_an_accepted_speaker_who_is_the_claimed_one_passes(decision, account, speaker, passes):
    condition = XML.find(".//extension[@name='voice-verdict']")[-1]
    assert bool(match(condition, ivr_decision=decision, account=account, ivr_speaker=speaker)) == passes


def test_user_to_user_is_found_among_a_targets_headers():
    target = "<sip:desk@pbx.example?X-Tier=gold&User-to-User=30af%3Bencoding%3Dhex>"
    assert match(XML.find("condition"), sip_refer_to=target)[1] == "30af"
