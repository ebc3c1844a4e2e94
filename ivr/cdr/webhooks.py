"""Delivering the store's outbox, at least once: a webhook is deleted only after the receiver has answered 2xx."""

import asyncio
import hmac
import time
from collections.abc import Collection

import httpx
import structlog

from ivr.metrics import WEBHOOKS
from ivr.store.errors import StoreError
from ivr.store.outbox import Outbox, Webhook

log = structlog.get_logger()

TIMEOUT_S = 5.0
LEASE_S = 2 * TIMEOUT_S
"""How long other nodes leave a webhook to us, and so how long one waits if we are killed while sending it."""
POLL_S = 0.25
AT_ONCE = 16
MAX_RETRY_S = 600


def signature(secret: str, timestamp: str, body: bytes) -> str:
    return "sha256=" + hmac.digest(secret.encode(), timestamp.encode() + b"." + body, "sha256").hex()


def retry_in_s(tries: int) -> float:
    return min(2.0 ** min(tries - 1, 32), MAX_RETRY_S)


async def deliver(outbox: Outbox, url: str, secret: str) -> None:
    """Run until cancelled. Any number of nodes may do so."""
    # Loading the certificates would hold up the media loop.
    client = await asyncio.to_thread(httpx.AsyncClient, timeout=None)
    async with client:
        while True:
            try:
                batch = await asyncio.to_thread(outbox.claim, AT_ONCE, LEASE_S)
                delivered = await _deliver_batch(client, outbox, url, secret, batch) if batch else 0
            except StoreError:
                # Calls and the readiness probe report the outage. What we had claimed falls due again by itself.
                delivered = 0
            # A backlog goes out at full speed, but not at a receiver that is failing.
            if delivered < AT_ONCE:
                await asyncio.sleep(POLL_S)


async def _deliver_batch(
    client: httpx.AsyncClient, outbox: Outbox, url: str, secret: str, batch: Collection[Webhook]
) -> int:
    faults = await asyncio.gather(*(_post(client, url, secret, webhook) for webhook in batch))
    failed = {webhook.id: retry_in_s(webhook.tries) for webhook, fault in zip(batch, faults, strict=True) if fault}
    delivered = [webhook.id for webhook in batch if webhook.id not in failed]
    WEBHOOKS.labels("delivered").inc(len(delivered))
    WEBHOOKS.labels("failed").inc(len(failed))
    if failed:
        log.warning("webhooks failed", count=len(failed), cause=next(filter(None, faults)))
    await asyncio.to_thread(outbox.settle, delivered, failed)
    return len(delivered)


async def _post(client: httpx.AsyncClient, url: str, secret: str, webhook: Webhook) -> str | None:
    """What went wrong, if anything. It never holds the URL, which may have a password in it."""
    body, timestamp = webhook.body.encode(), str(int(time.time()))
    headers = {
        "Content-Type": "application/json",
        "X-IVR-Timestamp": timestamp,
        "X-IVR-Signature": signature(secret, timestamp, body),
    }
    try:
        async with asyncio.timeout(TIMEOUT_S), client.stream("POST", url, content=body, headers=headers) as response:
            # Read to the end, so that the connection can be used again, but keep nothing.
            async for _ in response.aiter_raw():
                pass
    except (httpx.HTTPError, httpx.InvalidURL, TimeoutError) as error:
        return type(error).__name__
    return None if response.is_success else f"HTTP {response.status_code}"
