"""SIPp and baresip call `ivr serve`, directly and through Kamailio.

baresip binds its RTP socket to every interface, so all of them run in a network that has only loopback.
"""

import os
import pty
import struct
import subprocess
from contextlib import ExitStack, contextmanager
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import soundfile

from ivr.demo.voices import ALICE, BOB
from ivr.frames import encode_alaw
from tests.support.compose import Compose
from tests.support.server import Server
from tests.support.sip import rtp
from tests.support.subprocesses import REPOSITORY, installed, private_network, running, wait_for

PLAN = """
name: free
start: account
steps:
  account:
    collect: {say: "Enter your account number, then hash.", into: account, digits: 4-12}
    next: {done: voice, else: end}
  voice:
    verify: {speaker: "{account}", mode: free, say: "one", pause_s: 0.8}
    next: {accept: end, else: end}
  end:
    hangup: {}
"""
KNOWN = """
name: known
inputs: [account]
steps:
  voice:
    verify: {speaker: "{account}", mode: free, say: "one", pause_s: 0.8, timeout_s: 20}
    next: {accept: end, else: end}
  end:
    hangup: {}
"""
NODE = "127.0.0.1:5071"
SIPP_CAPTURES = Path("/usr/share/sip-tester")
BARESIP_MODULES = Path("/usr/lib/baresip/modules")


def answer():
    return ALICE.digits("3859162740")


@pytest.fixture(scope="module")
def inside():
    with private_network() as prefix:
        yield prefix


@pytest.fixture(scope="module")
def server(inside, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sip")
    (folder / "free.yaml").write_text(PLAN)
    (folder / "known.yaml").write_text(KNOWN)
    soundfile.write(folder / "alice.wav", np.concatenate([said.samples for said in ALICE.enrolment()]), 8000)
    server = Server(folder, folder / "free.yaml", folder / "known.yaml", "listen", sip=NODE)
    server.command = [*inside, *server.command]
    with server:
        enrolled = server.ivr("enrol", "1001", folder / "alice.wav", "--consent", "a test")
        assert enrolled.returncode == 0, enrolled.stderr
        yield server


def listens(inside, port):
    return f":{port} " in subprocess.run([*inside, installed("ss"), "-lntu"], capture_output=True, text=True).stdout


def write_capture(path, coded, payload_type=8):
    """A pcap file of RTP in 30 ms packets, as in SIPp's own g711a.pcap."""
    loopback = bytes([127, 0, 0, 1])
    records = [struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)]
    for n, start in enumerate(range(0, len(coded) - 240, 240)):
        packet = rtp(n, start, coded[start : start + 240], payload_type=payload_type)
        datagram = struct.pack("!HHHH", 5000, 5000, 8 + len(packet), 0) + packet
        header = struct.pack("!BBHIBBH", 0x45, 0, 20 + len(datagram), 0, 64, 17, 0) + 2 * loopback
        frame = bytes(12) + b"\x08\x00" + header + datagram
        records.append(struct.pack("<IIII", *divmod(30_000 * n, 1_000_000), len(frame), len(frame)) + frame)
    path.write_bytes(b"".join(records))


@contextmanager
def sipp(inside, folder, number, scenario, *arguments):
    """SIPp, running in `folder`. Those that run together need different numbers."""
    command = [installed("sipp"), "-sf", Path(__file__).with_name(scenario), "-m", 1, "-nostdin", "-trace_err"]
    command += ["-bind_local", "-i", "127.0.0.1", "-mi", "127.0.0.1", "-ci", "127.0.0.1"]
    command += ["-p", 6100 + number, "-mp", 6200 + 10 * number, "-cp", 6300 + number]
    with running([*inside, *command, *arguments], folder / f"sipp{number}.log") as process:
        yield process


def keys(**values):
    return [word for name, value in values.items() for word in ("-key", name, value)]


def test_sipp_is_verified_as_a_trunk_with_100rel_with_a_timer_that_we_refresh_and_with_g722(inside, server, tmp_path):
    speech = np.pad(answer(), (8000, 8000))
    soundfile.write(tmp_path / "speech.wav", speech, 8000)
    subprocess.run([installed("ffmpeg"), "-i", "speech.wav", "-ar", "16000", "speech.g722"], cwd=tmp_path, check=True)
    trunks = [
        ("Require: 100rel", 8, encode_alaw(speech)),
        ("Session-Expires: 6;refresher=uas", 8, encode_alaw(speech)),
        ("Subject: wide band", 9, (tmp_path / "speech.g722").read_bytes()),
    ]
    with ExitStack() as stack:
        calls = []
        for n, (header, payload_type, coded) in enumerate(trunks):
            (folder := tmp_path / str(n)).mkdir()
            write_capture(folder / "speech.pcap", coded, payload_type)
            options = [
                *keys(header=header, format=payload_type),
                *(["-set", "timer", "true"] if "Expires" in header else []),
            ]
            calls.append(stack.enter_context(sipp(inside, folder, n, "trunk_call.xml", *options, "-s", "known", NODE)))
        assert [call.wait(120) for call in calls] == [0, 0, 0], server.log


def test_sipp_forks_two_streams_and_the_verdict_is_on_the_customers_in_either_order(inside, server, tmp_path):
    installed("ffmpeg")
    talks = [voice.digits("3859162740" * 8) for voice in (ALICE, BOB)]
    cases = list(product({"accept": talks, "reject": talks[::-1]}.items(), ("12", "21")))
    with ExitStack() as stack:
        calls = []
        for n, ((_, customer_and_agent), labels) in enumerate(cases):
            (folder := tmp_path / str(n)).mkdir()
            streams = dict(zip(labels, customer_and_agent, strict=True))
            write_capture(folder / "1.pcap", encode_alaw(streams["1"]))
            soundfile.write(folder / "2.wav", streams["2"], 8000)
            options = [*keys(customer=labels[0], agent=labels[1], recorded=f"recorded-{n}"), "-s", "listen", NODE]
            calls.append(stack.enter_context(sipp(inside, folder, n, "recorded_call.xml", *options)))
        assert [call.wait(120) for call in calls] == [0] * 4, server.log
    with server.speakers() as backend:
        decisions = [backend.calls.result(f"recorded-{n}").decision for n in range(4)]
    assert decisions == [decision for (decision, _), _ in cases]


def test_sipp_is_verified_over_udp_over_tcp_and_through_kamailio(inside, server, tmp_path):
    for capture in SIPP_CAPTURES.glob("dtmf_2833_*.pcap"):
        (tmp_path / capture.name).symlink_to(capture)
    write_capture(tmp_path / "speech.pcap", encode_alaw(answer()))
    kamailio, env = Compose(IVR_ADDRESS="127.0.0.1").kamailio_command(tmp_path, nodes=f"1 sip:{NODE}\n")
    with ExitStack() as stack:
        stack.enter_context(running([*inside, *kamailio], tmp_path / "kamailio.log", env=env))
        wait_for(lambda: listens(inside, 5060))
        calls = []
        for n, (transport, target) in enumerate([("u1", NODE), ("t1", NODE), ("u1", "127.0.0.1:5060")]):
            calls.append(stack.enter_context(sipp(inside, tmp_path, n, "verified_call.xml", "-t", transport, target)))
        assert [call.wait(120) for call in calls] == [0, 0, 0], server.log


@contextmanager
def baresip(inside, folder, account):
    """Gives a way to type to it. Its microphone is Alice's answer, over and over."""
    soundfile.write(folder / "microphone.wav", np.tile(np.pad(answer(), (0, 12000)), 8), 8000)
    modules = [f"module {name}.so" for name in ("stdio", "g711", "aufile", "aubridge", "srtp")]
    config = [
        *("sip_listen 127.0.0.1:6400", "net_interface 127.0.0.1", "dns_server 127.0.0.1:53"),
        *(f"audio_source aufile,{folder}/microphone.wav", "audio_player aubridge,ear", "audio_alert aubridge,ear"),
        *(f"module_path {BARESIP_MODULES}", *modules, "module_tmp account.so", "module_app menu.so"),
    ]
    (folder / "config").write_text("\n".join(config) + "\n")
    (folder / "accounts").write_text(f"{account};regint=0\n")
    keyboard, terminal = pty.openpty()
    log = folder / "baresip.log"

    def type_in(text, then):
        before = log.read_text(errors="replace").count(then)
        os.write(keyboard, text.encode())
        wait_for(lambda: log.read_text(errors="replace").count(then) > before)

    try:
        with running([*inside, installed("baresip"), "-4", "-s", "-f", folder], log, stdin=terminal):
            wait_for(lambda: "baresip is ready" in log.read_text())
            yield type_in
    finally:
        os.close(keyboard)
        os.close(terminal)


def hold_resume_and_verify(type_in, target):
    type_in(f"/dial {target}\n", then="Call established")
    type_in("/hold\n", then="a=recvonly")
    type_in("/resume\n", then="SIP/2.0 200 OK")
    type_in("/sndcode 1001#\n", then="X-IVR-Decision: accept")


def test_baresip_holds_resumes_and_is_verified(inside, server, tmp_path):
    with baresip(inside, tmp_path, "<sip:alice@127.0.0.1>") as type_in:
        hold_resume_and_verify(type_in, f"sip:free@{NODE}")


def test_baresip_is_refused_srtp_by_a_node(inside, server, tmp_path):
    with baresip(inside, tmp_path, "<sip:alice@127.0.0.1>;mediaenc=srtp-mand") as type_in:
        type_in(f"/dial sip:free@{NODE}\n", then="488 Not Acceptable Here")


def test_baresip_is_verified_over_tls_and_srtp_that_end_at_kamailio(inside, server, tmp_path):
    rtpengine = [installed("rtpengine"), "--config-file=none", "--table=-1", "--foreground", "--log-stderr"]
    rtpengine += ["--interface=127.0.0.1", "--listen-ng=127.0.0.1:2223", "--num-threads=1"]
    modules = os.environ.get("KAMAILIO_MODULES") or next(map(str, Path("/usr/lib").glob("*/kamailio/modules")), "")
    if not any(Path(folder, "tls.so").exists() for folder in modules.split(":")):
        pytest.skip("Kamailio's TLS module is not installed")
    certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=ivr -keyout key -out cert"
    subprocess.run([installed("openssl"), *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    kamailio = [installed("kamailio"), "-DD", "-E", "-Y", tmp_path, "-L", modules]
    kamailio += [
        "-f",
        REPOSITORY / "docs/switches/kamailio-tls.cfg",
        "-l",
        "tls:127.0.0.1:5063",
        "-l",
        "udp:127.0.0.1:5062",
    ]
    env = {
        "TLS_CERTIFICATE": str(tmp_path / "cert"),
        "TLS_KEY": str(tmp_path / "key"),
        "RTPENGINE": "udp:127.0.0.1:2223",
        "IVR_NODE": f"sip:{NODE}",
        "IVR_ALLOW": "127.0.0.1/32",
    }
    with ExitStack() as stack:
        stack.enter_context(running([*inside, *rtpengine], tmp_path / "rtpengine.log"))
        wait_for(lambda: listens(inside, 2223))
        stack.enter_context(running([*inside, *kamailio], tmp_path / "kamailio.log", env=env))
        wait_for(lambda: listens(inside, 5063))
        account = "<sip:alice@127.0.0.1;transport=tls>;mediaenc=srtp-mand"
        type_in = stack.enter_context(baresip(inside, tmp_path, account))
        hold_resume_and_verify(type_in, "sip:free@127.0.0.1:5063;transport=tls")
    assert "SRTP is Enabled" in (tmp_path / "baresip.log").read_text(errors="replace")
