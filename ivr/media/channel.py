"""One call's media. The clock runs `tick`; the dialplan's steps wait here for what it finds."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from engine.listener import DtmfTone, Heard, Listener, Pause, SpeechAudio, SpeechStart
from ivr.frames import SILENCE
from ivr.media.dtmf_buffer import Keypad
from ivr.media.errors import CallerHangupError, CallOnHoldError
from ivr.media.player import BargeIn, Player, Prompt
from ivr.media.speech_buffer import SpeechBuffer, SpeechSink
from ivr.transports.call_leg import CallLeg, DtmfEvent, HangupEvent, Hold

FRAMES_TOGETHER = 4
"""A line is read at most this seldom. Most of a frame's cost is in fetching the call's state, which they then share."""
STARVED_FRAMES = 15
"""A peer that sends nothing for this long is suppressing silence, and the listener is given silence in its place."""
JITTER_FRAMES = 2
MAX_EARLY_EVENTS = 150
MAX_HOLD_S = 600.0
HOLD_LIMIT = "hold_limit"


class Channel:
    def __init__(self, line: CallLeg, max_hold_s: float = MAX_HOLD_S) -> None:
        """`max_hold_s` is for all the call's holds together. After it, the caller is taken to have gone."""
        self.gone: str | None = None
        """Why the caller is no longer there: how the line ended, or `HOLD_LIMIT`."""
        self.held = False
        self._player = Player()
        self._keypad = Keypad()
        self.speaking = False
        """Whether the caller is between the start and the end of speech."""
        self.spoke = False
        """Whether the caller has spoken since the present answer began."""
        self.paused_at_s = 0.0
        """The `time` of the latest pause in their speech, which is reported half a second after their last word."""
        self._max_hold_s = max_hold_s
        self._held_s = self._held_since_s = 0.0
        self._line = line
        self._loop = asyncio.get_running_loop()
        self._listener = Listener()
        self._answer: SpeechSink | None = None
        self._ear: SpeechBuffer | None = None
        self._answer_keys = ""
        self._early: list[bytes] | None = None
        self._unheard: deque[bytes | None] = deque()
        self._unread, self._read_at = 0, 1.0
        self._starved = True
        self._deaf = self._ignoring = False
        self._interruption: Exception | None = None
        self._woken: asyncio.Future[None] | None = None

    def tick(self) -> None:
        frames = self._player.frames
        frame = None if frames is None else next(frames, None)
        if frame is not None:
            self._line.send(frame)
            self._unheard.append(frame.pcm)
        else:
            self._line.send(SILENCE)
            self._unheard.append(None)
            if frames is not None:
                self._player.stop()
                self.wake()
        self._unread += 1
        if self._unread >= self._read_at:
            self._listen(self._unread)
            self._unread, self._read_at = 0, min(self._listener.frames_to_spare, FRAMES_TOGETHER)

    @property
    def playing(self) -> bool:
        return self._player.frames is not None

    @property
    def has_key(self) -> bool:
        """Whether the caller has typed a key that no step has taken yet."""
        return bool(self._keypad.typed)

    def time(self) -> float:
        """The plan's clock, in seconds. It stands still during hold."""
        return (self._held_since_s if self.held else self._loop.time()) - self._held_s

    def wake(self) -> None:
        if self._woken is not None and not self._woken.done():
            self._woken.set_result(None)

    def interrupt(self, error: Exception) -> None:
        """Raise `error` in the step that is waiting, or in the next one."""
        self._interruption = error
        self.wake()

    def deafen(self) -> None:
        """The clock has dropped this line. Prompts now take no time, so a handler still gets to its transfer."""
        self._deaf = True

    def check(self, *, caller: bool = True) -> None:
        """Raise what has interrupted the call, or `CallerHangupError` if the `caller` is needed and gone."""
        error, self._interruption = self._interruption, None
        if error is not None:
            raise error
        if caller and self.gone is not None:
            raise CallerHangupError

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> None:
        """Wait up to `timeout_s` for `condition`. Raises `CallerHangupError`, or else `CallOnHoldError`."""
        await self._wait(lambda: condition() or self.held, timeout_s)
        if self.held and not condition():
            raise CallOnHoldError

    async def until_held_or_not(self, condition: Callable[[], object]) -> None:
        """Wait for `condition`, through holds of any length. Raises `CallerHangupError` if the caller goes first."""
        await self._wait(condition, None)

    async def off_hold(self, done: Callable[[], object] = bool) -> None:
        """Wait until the hold ends or `done` is true. Raises `CallerHangupError` if the hold times out."""
        if self.held:
            await self._wait(lambda: not self.held or done(), self._max_hold_s - (self._loop.time() - self.time()))
        if self.held and not done():
            self.gone = self.gone or HOLD_LIMIT
            raise CallerHangupError

    async def play(self, prompt: Prompt, barge_in: BargeIn) -> None:
        """Play until the prompt ends or the caller cuts in. Keys typed ahead cut in at once, or else are dropped."""
        self._early = None
        self._player.play(prompt, barge_in)
        if self._keypad.typed and not self._player.yields_to("key"):
            self._keypad.typed.clear()
        try:
            await self.until(lambda: self._player.frames is None or self._deaf)
        finally:
            self._player.stop()

    def start_playing(self, prompt: Prompt, barge_in: BargeIn) -> None:
        """Begin a prompt without waiting for it, inside `listening`."""
        self._player.play(prompt, barge_in)

    def drop_keys(self) -> None:
        self._keypad.typed.clear()

    async def key(self, timeout_s: float) -> str | None:
        await self.until(lambda: self.has_key, timeout_s)
        return self.take_key() if self.has_key else None

    def take_key(self) -> str:
        return self._keypad.typed.popleft()

    def forgive(self, terminator: str) -> None:
        self._keypad.forgive(terminator, self._loop.time())

    @contextmanager
    def listening(
        self, answer: SpeechSink, pause_s: float, *, keys: str = "", keep_early: bool = False
    ) -> Iterator[None]:
        """Pass speech to `answer`, and ignore all but `keys`.

        With `keep_early`, speech that cut into the prompt before this one is the start of the answer.
        """
        early, self._early = self._early, None
        if keep_early and early is not None:
            for pcm in early:
                answer.feed(pcm)
        else:
            self._start_afresh()
            self.spoke = False
        self._listener.pause_s = pause_s
        self._keypad.typed.clear()
        self._answer, self._answer_keys = answer, keys
        try:
            yield
        finally:
            self._answer = None
            self._player.stop()

    def lend(self, ear: SpeechBuffer | None) -> None:
        """Pass speech to `ear` from now on, but none that answers a step or cuts into a prompt, as a passphrase may."""
        self._ear = ear
        if ear is not None:
            self._early = None
            self._start_afresh()

    @contextmanager
    def ignoring_speech(self) -> Iterator[None]:
        """Inside `listening`, keep what is said meanwhile out of the answer. Keys still count."""
        self._ignoring = True
        try:
            yield
        finally:
            self._ignoring = False
            self._start_afresh()

    async def _wait(self, condition: Callable[[], object], timeout_s: float | None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    self.check()
                    self._woken = self._loop.create_future()
                    await self._woken

    def _start_afresh(self) -> None:
        self._listener.reset()
        self.speaking = False

    def _hold(self, held: bool) -> None:
        if held == self.held:
            return
        self.held, now_s = held, self._loop.time()
        if held:
            self._held_since_s = now_s
        else:
            self._held_s += now_s - self._held_since_s
        self._early = None
        self._keypad.typed.clear()
        self._start_afresh()
        self.wake()

    def _listen(self, frames: int) -> None:
        """The listener needs what we played in step with what it hears, also when that arrives a little late."""
        unheard, hear = self._unheard, self._listener.hear
        played, arrived = None, 0
        for event in self._line.read(frames):
            if type(event) is bytes:
                arrived += 1
                played = unheard.popleft() if unheard else played
                # What comes during hold is the switch's music and announcements.
                if heard := hear(SILENCE.pcm if self.held else event, played):
                    self._act_on(heard)
            elif isinstance(event, DtmfEvent):
                self._press(event.key, in_band=False)
            elif isinstance(event, Hold):
                self._hold(event.held)
            elif isinstance(event, HangupEvent):
                self.gone = self.gone or event.reason
                self.wake()
        while arrived == frames and len(unheard) > JITTER_FRAMES:
            unheard.popleft()
        self._starved = (self._starved and not arrived) or len(unheard) >= STARVED_FRAMES
        while self._starved and unheard:
            self._act_on(hear(SILENCE.pcm, unheard.popleft()))

    def _act_on(self, heard: Sequence[Heard]) -> None:
        answer = self._answer
        for event in heard:
            if self._ignoring and not isinstance(event, DtmfTone):
                continue
            if isinstance(event, SpeechAudio):
                if answer is not None:
                    answer.feed(event)
                elif self._early is not None:
                    if len(self._early) < MAX_EARLY_EVENTS:
                        self._early.append(event)
                elif self._ear is not None:
                    self._ear.feed(event)
            elif isinstance(event, Pause):
                self.paused_at_s = self.time()
                if answer is not None:
                    answer.pause()
                elif self._ear is not None:
                    self._ear.pause()
            elif isinstance(event, DtmfTone):
                self._press(event.key, in_band=True)
            else:
                self.speaking = isinstance(event, SpeechStart)
                self.spoke |= self.speaking
                cut_in = self.speaking and self._player.frames is not None and self._player.yields_to("speech")
                self._early = [] if cut_in and answer is None else None
                self.wake()

    def _press(self, key: str, *, in_band: bool) -> None:
        if self.held or not self._keypad.is_new(key, self._loop.time(), in_band=in_band):
            return
        if self._player.yields_to("key") if self._answer is None else key in self._answer_keys:
            self._keypad.typed.append(key)
            self.wake()
