"""`ivr serve` as a process: its limits, its tokens, and how it stops."""

import asyncio
import os
import re
import resource
import signal
import socket
from contextlib import AsyncExitStack
from pathlib import Path
from uuid import uuid4

import httpx
import pytest

from engine import Site
from engine.scorers.encoder_file import EncoderFile
from ivr.media.clock import Clock
from ivr.simulation.caller import Caller
from ivr.store import site_state
from ivr.transports.call_leg import CallInfo, CallRejectedError
from ivr.transports.dial import dial
from tests.support.server import TRANSPORTS, Server
from tests.support.stores import database_of

PLAN = """
name: hold
start: wait
steps:
  wait:
    collect: {say: "Enter your account number, then hash.", into: key, digits: 1, timeout_s: 60}
    next: {done: away, else: away}
  away:
    hangup: {}
"""


def holding(folder, **options):
    """A server whose calls last until the caller presses a key."""
    (folder / "hold.yaml").write_text(PLAN)
    return Server(folder, folder / "hold.yaml", "verify", **options)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with holding(tmp_path_factory.mktemp("serve"), max_calls=3) as server:
        yield server


async def eventually(condition, timeout_s=60):
    async with asyncio.timeout(timeout_s):
        while not await asyncio.to_thread(condition):  # noqa: ASYNC110
            await asyncio.sleep(0.05)


async def finish(caller):
    await caller.press("1")
    return await caller.wait_for_end()


async def test_a_full_node_refuses_new_calls_on_every_transport_and_keeps_those_that_it_has(server):
    await eventually(lambda: server.metric("ivr_calls_active") == 0)
    async with AsyncExitStack() as stack:
        lines = [await server.dial(transport, "hold") for transport in ("sip", "audiosocket", "asterisk")]
        callers = [await stack.enter_async_context(Caller(line, Clock())) for line in lines]
        for transport in ("sip", "webrtc", "asterisk", "twilio"):
            with pytest.raises(CallRejectedError, match="busy"):
                await server.dial(transport, "hold")
        with pytest.raises(CallRejectedError):
            await server.dial("audiosocket", "hold")
        assert server.metric('ivr_calls_refused_total{cause="full"}') == 5
        assert sorted(re.findall(r"call refused.*cause='full' transport='(\w+)", server.log)) == sorted(TRANSPORTS)
        assert [caller.ended for caller in callers] == [None] * 3
        assert [ended.reason for ended in await asyncio.gather(*map(finish, callers))] == ["hangup"] * 3
    await eventually(lambda: server.metric("ivr_calls_active") == 0)
    await (await server.dial("sip", "hold")).end(None)


@pytest.mark.parametrize("transport", ["sip", "audiosocket"])
async def test_a_token_opens_one_call_and_is_then_its_id(server, transport):
    token = server.api.post("/calls", json={"plan": "hold", "switch_id": f"pbx-{transport}"}).json()["call_id"]
    async with Caller(await server.dial(transport, "verify", token=token), Clock()) as caller:
        await finish(caller)
    assert (await server.result(token))["switch_id"] == f"pbx-{transport}"
    with pytest.raises(CallRejectedError):
        await server.dial(transport, token=token)


async def test_a_uuid_that_we_never_gave_out_is_a_switchs_id_only_on_audiosocket(server):
    uuid = str(uuid4())
    with pytest.raises(CallRejectedError, match="forbidden"):
        await server.dial("sip", token=uuid)
    async with Caller(await server.dial("audiosocket", token=uuid), Clock()) as caller:
        await finish(caller)
    assert (await server.result(uuid))["switch_id"] == uuid


@pytest.mark.parametrize(
    ("order", "named"), [({"plan": "absent"}, "absent"), ({"plan": "verify", "variables": {"acount": "1"}}, "acount")]
)
def test_an_order_that_no_call_could_carry_out_is_refused(server, order, named):
    response = server.api.post("/calls", json=order)
    assert response.status_code == 422
    assert named in response.json()["detail"]


@pytest.mark.parametrize("transport", ["asterisk", "webrtc", "twilio"])
async def test_a_call_with_a_wrong_key_is_counted_and_logged(server, transport):
    forbidden = 'ivr_calls_refused_total{cause="forbidden"}'
    before = server.metric(forbidden)
    with pytest.raises(CallRejectedError, match="forbidden"):
        await dial(server.url(transport), CallInfo(transport), key="not-the-key", twilio_token="not-the-key")
    assert server.metric(forbidden) == before + 1
    assert re.search(rf"call refused.*cause='forbidden' transport='{transport}'", server.log)
    assert "not-the-key" not in server.log


async def test_a_node_whose_files_cannot_grow_is_not_ready_until_they_can(server):
    limits = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (40_000, limits[1]))
    try:
        await eventually(lambda: "cannot be written to" in server.api.get("/ready").text)
        assert [server.api.get(path).status_code for path in ("/ready", "/health")] == [503, 200]
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, limits)
    await eventually(lambda: server.api.get("/ready").status_code == 200)


async def test_a_node_that_cannot_load_the_sites_model_is_not_ready_until_it_can(server):
    def use(model):
        with server.speakers() as speakers, database_of(speakers).write() as connection:
            site_state.change(connection, model=model, model_version=site_state.state(connection).model_version + 1)

    def options():
        lines = ["OPTIONS sip:a@x SIP/2.0", f"Via: SIP/2.0/UDP x;branch=z9hG4bK{uuid4()};rport", "CSeq: 1 OPTIONS"]
        lines += ["From: <sip:b@x>;tag=1", "To: <sip:a@x>", f"Call-ID: {uuid4()}", "Content-Length: 0", "", ""]
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.settimeout(20)
            probe.sendto("\r\n".join(lines).encode(), server.sip)
            return int(probe.recv(2000).split()[1])

    use(Site(system="default", encoder=EncoderFile("absent", "0" * 64)).to_json())
    try:
        await eventually(lambda: "model cannot be loaded" in server.api.get("/ready").text and options() == 503)
    finally:
        use(None)
    await eventually(lambda: (server.api.get("/ready").status_code, options()) == (200, 200))


def test_a_changed_plan_is_served_without_a_restart(server):
    def ordered():
        return server.api.post("/calls", json={"plan": "hold", "variables": {"added": "1"}}).status_code == 201

    assert not ordered()
    (server.folder / "hold.yaml").write_text(f"{PLAN}inputs: [added]\n")
    asyncio.run(eventually(ordered))


def test_a_port_that_is_taken_gets_one_line(server):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = server.ivr("serve", "--http", port)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"ivr: --http 127.0.0.1:{port}: cannot listen there: Address already in use\n"


def test_sip_beyond_loopback_needs_an_allow_list(server):
    done = server.ivr("serve", "--sip", "0.0.0.0:0")
    assert (done.returncode, done.stdout) == (2, "")
    assert "needs an allow-list" in done.stderr


def test_a_data_directory_in_real_use_cannot_be_load_tested(server):
    done = server.ivr("serve", "--load-test", "--http", 0)
    assert done.returncode == 2
    assert "not created for load tests" in done.stderr


async def test_sigterm_lets_calls_finish_and_ends_with_a_result_those_that_outstay_the_drain(tmp_path):
    with holding(tmp_path, drain_s=5) as server:
        async with (
            Caller(await server.dial("asterisk", "hold"), Clock()) as prompt,
            Caller(await server.dial("sip", "verify", {"account": "1"}), Clock()) as slow,
        ):
            server.process.terminate()
            await eventually(lambda: server.api.get("/ready").status_code == 503)
            with pytest.raises(CallRejectedError, match="busy"):
                await server.dial("sip", "hold")
            assert await prompt.wait_for_sound()
            await finish(prompt)
            assert (await server.result(prompt.line.info.switch_id))["reason"] is None
            result = (await slow.wait_for_end()).result
        assert (result.decision, result.reason) == ("error", "shutdown")
        assert await asyncio.to_thread(server.process.wait, 30) == 0
        with server.speakers() as speakers:
            assert speakers.calls.result(result.call_id) == result


def children_of(pid):
    listed = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [int(child) for child in listed if "spawn_main" in Path(f"/proc/{child}/cmdline").read_text()]


@pytest.mark.skipif(not Path(f"/proc/self/task/{os.getpid()}/children").exists(), reason="needs Linux's /proc")
async def test_workers_share_results_and_one_that_dies_comes_back_on_its_ports(tmp_path):
    async def call(node):
        async with Caller(await dial(f"sip:hold@{node['sip']}", CallInfo("sip")), Clock()) as caller:
            return (await finish(caller)).result.call_id

    def answers(node):
        try:
            return httpx.get(f"http://{node['http']}/ready", trust_env=False).is_success
        except httpx.TransportError:
            return False

    with holding(tmp_path, arguments=["--workers", 2]) as server:
        first, second = server.nodes
        call_id = await call(second)
        assert (await server.result(call_id))["call_id"] == call_id

        os.kill(children_of(server.process.pid)[1], signal.SIGKILL)
        await eventually(lambda: "a worker died" in server.log)
        assert await call(first)
        await eventually(lambda: answers(second))
        assert await call(second)

        workers = children_of(server.process.pid)
        server.process.terminate()
        assert await asyncio.to_thread(server.process.wait, 30) == 0
        assert len(workers) == 2
        assert not any(os.access(f"/proc/{pid}", os.F_OK) for pid in workers)


def test_with_no_plan_named_none_that_takes_free_speech_is_served(tmp_path):
    with Server(tmp_path) as server:
        assert server.api.get("/softphone/plans").json()["plans"] == ["verify", "bank", "enrol", "passphrase"]
        assert server.api.post("/calls", json={"plan": "listen"}).status_code == 422


async def test_a_call_is_listed_while_it_lasts_and_leaves_a_record(server):
    async with Caller(await server.dial("sip", "hold", caller="5550100111"), Clock()) as caller:
        (listed,) = (await asyncio.to_thread(server.api.get, "/calls?caller=555-010-0111")).json()
        assert (listed["state"], listed["transport"], listed["plan"]) == ("in_call", "sip", "hold")
        await finish(caller)
    record = await server.result(listed["call_id"])
    assert record["steps"][0].items() >= {"name": "wait", "outcome": "done"}.items()
    assert (record["state"], record["ended_by"], record["line"]["packets"] > 0) == ("ended", "plan", True)
    assert server.metric('ivr_steps_total{outcome="done",plan="hold",step="wait"}') > 0
