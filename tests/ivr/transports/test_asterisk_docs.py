"""Makes the requests of the dialplan in docs/switches/asterisk.md, as Asterisk's CURL() would."""

import re
from urllib.parse import parse_qsl

import httpx
import pytest

from ivr.media.clock import Clock
from ivr.simulation.caller import Caller
from tests.support.subprocesses import REPOSITORY

PAGE = (REPOSITORY / "docs/switches/asterisk.md").read_text()
ORDER, VERDICT = re.findall(r"=\$\{CURL\((.+)\)\}\)$", PAGE, re.MULTILINE)


@pytest.mark.parametrize("transport", ["audiosocket", "asterisk", "sip"])
async def test_the_account_goes_in_and_the_verdict_comes_back(live_server, transport):
    with live_server.speakers() as speakers:
        key = speakers.keys.create(f"docs-{transport}", re.findall(r"--scope (\w+)", PAGE), "tests")
    variables = {"VOICE_API": live_server.api_url, "UNIQUEID": "1767351600.7", "URIENCODE(${ACCOUNT})": "alice"}

    def curl(arguments):
        for name, value in variables.items():
            arguments = arguments.replace(f"${{{name}}}", value)
        url, _, form = arguments.replace("plan=verify", "plan=voice").partition(",")
        options = {"auth": ("asterisk", key), "headers": {"Content-Type": "application/x-www-form-urlencoded"}}
        return httpx.request("POST" if form else "GET", url, content=form, trust_env=False, **options).text

    variables["CALL_ID"] = curl(ORDER)
    assert re.search(re.search(r'REGEX\("(.+?)"', PAGE)[1], variables["CALL_ID"])
    assert "decision" not in dict(parse_qsl(curl(VERDICT)))
    async with Caller(await live_server.dial(transport, token=variables["CALL_ID"]), Clock()) as caller:
        assert await caller.wait_for_sound()
    await live_server.result(variables["CALL_ID"])
    result = dict(parse_qsl(curl(VERDICT)))
    assert (result["speaker"], result["decision"]) == ("alice", "not_enough_speech")
