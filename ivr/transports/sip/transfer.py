"""One REFER of ours (RFC 3515), and what the switch reports of it."""

import asyncio
import re
from contextlib import suppress

from ivr.transports.sip.message import Message, parameter

TRANSFER_S = 60.0

_FRAGMENT = re.compile(rb"\s*SIP/2\.0 (\d{3})")


class ReferTransfer:
    def __init__(self, cseq: int) -> None:
        self._cseq = cseq
        self._settled = asyncio.Event()
        self._succeeded = False
        self.accepted = False
        """Whether the switch has agreed to try, and so may have taken the caller away."""

    async def succeeds(self) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(TRANSFER_S):
                await self._settled.wait()
        return self._succeeded

    def settle(self, *, succeeded: bool) -> None:
        if not self._settled.is_set():
            self._succeeded = succeeded
            self._settled.set()

    def answered(self, response: Message | None) -> None:
        if response and response.status < 300:
            self.accepted = True
        else:
            self.settle(succeeded=False)

    def notified(self, notify: Message) -> None:
        if parameter(notify.header("event"), "id") in (None, str(self._cseq)):
            self.accepted = True
            fragment = _FRAGMENT.match(notify.body)
            status = int(fragment[1]) if fragment else 0
            if status >= 200 or notify.header("subscription-state").lower().startswith("terminated"):
                self.settle(succeeded=200 <= status < 300)
