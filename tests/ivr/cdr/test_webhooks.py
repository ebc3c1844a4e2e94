import asyncio
import hashlib
import hmac
import json
import time
from collections import Counter
from contextlib import asynccontextmanager

import pytest

from ivr.backend import Backend
from ivr.cdr import webhooks
from ivr.result import Result
from ivr.store import tables
from tests.support.stores import WEBHOOKS, rows_of, settings_in, travel


@pytest.fixture(autouse=True)
def quick_polls(monkeypatch):
    monkeypatch.setattr(webhooks, "POLL_S", 0.01)


@asynccontextmanager
async def receiver(*statuses):
    """Gives its URL and a queue of (headers, body). It answers with `statuses` and then 200; None never answers."""
    requests, script = asyncio.Queue(), iter(statuses)

    async def serve(reader, writer):
        lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().lower().split("\r\n")[1:]
        headers = dict(line.split(": ", 1) for line in lines)
        requests.put_nowait((headers, await reader.readexactly(int(headers["content-length"]))))
        if status := next(script, 200):
            writer.write(f"HTTP/1.1 {status} X\r\nLocation: /elsewhere\r\nConnection: close\r\n\r\n".encode())
        else:
            await reader.read()
        writer.close()

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/hook", requests


@asynccontextmanager
async def delivering(speakers, url):
    task = asyncio.create_task(webhooks.deliver(speakers.outbox, url, "a secret"))
    yield
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def emptied(speakers):
    while rows_of(speakers, tables.outbox):  # noqa: ASYNC110
        await asyncio.sleep(0.01)


async def test_a_webhook_is_signed_and_sent_until_it_is_taken(node, monkeypatch):
    monkeypatch.setattr(webhooks, "MAX_RETRY_S", 0)
    monkeypatch.setattr(webhooks, "TIMEOUT_S", 1)
    node.calls.save(Result("call-1", speaker="1001", decision="accept"))
    async with receiver(500, 302, None) as (url, requests), delivering(node, url):
        tries = [await requests.get() for _ in range(4)]
        await emptied(node)
    assert len({body for _, body in tries}) == 1
    headers, body = tries[-1]
    digest = hmac.new(b"a secret", headers["x-ivr-timestamp"].encode() + b"." + body, hashlib.sha256).hexdigest()
    assert headers["x-ivr-signature"] == f"sha256={digest}"
    assert abs(int(headers["x-ivr-timestamp"]) - time.time()) < 60
    assert json.loads(body).items() >= {"event": "call.result", "speaker": "1001", "decision": "accept"}.items()


def test_retries_slow_down_to_ten_minutes():
    assert [webhooks.retry_in_s(tries) for tries in (1, 2, 3, 10, 11, 5000)] == [1, 2, 4, 512, 600, 600]


async def test_a_webhook_that_a_node_died_sending_is_sent_by_another(open_node):
    dying, other = open_node(**WEBHOOKS), open_node(**WEBHOOKS)
    dying.calls.save(Result("call-1"))
    async with receiver(None) as (url, requests):
        async with delivering(dying, url):
            _, lost = await requests.get()
        assert other.outbox.claim(10, 10) == []
        travel(other, webhooks.LEASE_S)
        async with delivering(other, url):
            assert (await requests.get())[1] == lost
            await emptied(other)


async def test_several_nodes_send_each_webhook_once(open_node, monkeypatch):
    monkeypatch.setattr(webhooks, "AT_ONCE", 4)
    nodes = open_node(**WEBHOOKS), open_node(**WEBHOOKS)
    for number in range(40):
        nodes[0].calls.save(Result(str(number)))
    async with receiver() as (url, requests), delivering(nodes[0], url), delivering(nodes[1], url):
        await emptied(nodes[0])
    sent = Counter(json.loads(requests.get_nowait()[1])["call_id"] for _ in range(requests.qsize()))
    assert sent == Counter(map(str, range(40)))


async def test_delivery_resumes_after_the_database_was_down(tmp_path, postgres):
    with Backend.open(settings_in(tmp_path, database_url=postgres.new_database(), **WEBHOOKS)) as speakers:
        async with receiver() as (url, requests), delivering(speakers, url):
            await asyncio.to_thread(postgres.stop)
            await asyncio.sleep(0.2)
            await asyncio.to_thread(postgres.start)
            speakers.calls.save(Result("call-1"))
            assert json.loads((await requests.get())[1])["call_id"] == "call-1"
