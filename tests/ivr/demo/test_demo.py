import asyncio
import json
import os
import re
import signal
import subprocess
import sys

import httpx

from ivr.transports.call_leg import CallInfo
from ivr.transports.webrtc.peer import WebRtcLine
from tests.support.server import IVR

IMPOSTOR_PLAYED_BY_THE_OWNER = """
from ivr.cli import main
from ivr.demo import phone
phone.usual_scenes = lambda: [phone.Scene("impostor", "Alice calls.", phone.ALICE, "reject", "voice")]
main()
"""


def test_the_demo_shows_its_three_calls_and_fails_on_an_unexpected_outcome(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "IVR_DATABASE_URL": "not a database"}
    miscast = [sys.executable, "-c", IMPOSTOR_PLAYED_BY_THE_OWNER, "demo", "--json"]
    with subprocess.Popen(miscast, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as failing:
        done = subprocess.run([*IVR, "demo"], env=environment, capture_output=True, text=True)
        report = json.loads(failing.communicate()[0])

    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "synthetic" in done.stdout
    assert re.findall(r"Result: (\w+(?: \(\w+\))?)", done.stdout) == [
        "accept",
        "reject (voice)",
        "reject (wrong_words)",
    ]
    asked = re.findall(r"IVR: .*digits\. ([\d ]+)", done.stdout)
    assert len(set(asked)) == len(asked) >= 5
    assert not list(tmp_path.iterdir())
    assert not os.access(os.environ["IVR_DATA"], os.F_OK)

    assert (failing.returncode, report["passed"], report["calls"][0]["decision"]) == (1, False, "accept")


async def offer():
    line = WebRtcLine(CallInfo("webrtc"))
    try:
        return await line.describe("127.0.0.1")
    finally:
        await line.end(None)


def test_the_browser_demo_hands_out_accounts_takes_audio_where_it_is_told_and_erases_all_when_it_stops(tmp_path):
    # With its telemetry on, onnxruntime would leave a session file and a device id in these.
    environment = {"TMPDIR": str(tmp_path), "HOME": str(tmp_path), "IVR_WEBRTC_HOST": "127.0.0.2"}
    with subprocess.Popen([*IVR, "demo", "--browser", "--json"], env=environment, stdout=subprocess.PIPE) as demo:
        try:
            url, _, key = json.loads(demo.stdout.readline())["url"].partition("#key=")
            assert httpx.post(f"{url}softphone/accounts", trust_env=False).status_code == 403
            with httpx.Client(base_url=url, headers={"Authorization": f"Bearer {key}"}, trust_env=False) as page:
                assert page.get("/").headers["content-type"].startswith("text/html")
                offered = page.get("/softphone/plans").json()
                assert {offered["demo"]["enrol"], offered["demo"]["verify"]} <= set(offered["plans"])
                first, second = (page.post("/softphone/accounts").json() for _ in range(2))
                answer = page.post("/webrtc", json={"sdp": asyncio.run(offer())}).json()["sdp"]
            assert set(re.findall(r"a=candidate:(?:\S+ ){4}(\S+)", answer)) == {"127.0.0.2"}
            assert first["account"] != second["account"]
            assert list(tmp_path.iterdir())
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert not list(tmp_path.iterdir())
