"""The listening that a `listen` step leaves running. A call has one at most, and it ends before the call does."""

from contextlib import suppress
from typing import Protocol

from ivr.cdr.builder import CallRecord
from ivr.cdr.calls import Calls
from ivr.dialplan.call.draft import ResultBuilder
from ivr.dialplan.call.threads import off_loop
from ivr.media.channel import Channel
from ivr.media.errors import CallAbortedError, CallerHangupError
from ivr.media.speech_buffer import SpeechBuffer


class Eavesdropper(Protocol):
    ear: SpeechBuffer
    over: bool

    def start(self) -> None: ...

    async def stop(self, *, abandon: bool = False) -> None: ...


class Eavesdropping:
    def __init__(self, channel: Channel, record: CallRecord, draft: ResultBuilder, calls: Calls) -> None:
        self._channel, self._record, self._draft, self._calls = channel, record, draft, calls
        self._eavesdropper: Eavesdropper | None = None
        self._faults = 0

    @property
    def goes_on(self) -> bool:
        """Whether somebody is listening who may yet revise the result."""
        return self._eavesdropper is not None and not self._eavesdropper.over and self._draft.faults == self._faults

    async def begin(self, eavesdropper: Eavesdropper) -> None:
        self._eavesdropper, self._faults = eavesdropper, self._draft.faults
        self._channel.lend(eavesdropper.ear)
        self._record.listening = True
        await off_loop(self._calls.note, self._record)
        eavesdropper.start()

    async def stay(self) -> None:
        """Store the result so far, and stay on the line until the stream or the listening ends."""
        if await self._draft.commit():
            try:
                with suppress(CallerHangupError):
                    await self._channel.until_held_or_not(lambda: not self.goes_on)
            except CallAbortedError as error:
                self._draft.fail(error)

    async def end(self, *, abandon: bool = False) -> None:
        """Stop any listening. What has been said is still judged, unless we `abandon` it."""
        if (eavesdropper := self._eavesdropper) is not None:
            self._channel.lend(None)
            await eavesdropper.stop(abandon=abandon)
            self._eavesdropper, self._record.listening = None, False
