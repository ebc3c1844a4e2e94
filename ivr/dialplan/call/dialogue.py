"""Talking with the caller: prompts go out, and keys and speech come back."""

from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass
from enum import Enum, auto

from engine.frontend.quality import Hint
from ivr.dialplan.call.turns import CallEvent, ExpectedEntry, Observer
from ivr.dialplan.languages import base_of
from ivr.dialplan.speech import Speech, built_in
from ivr.dialplan.wording import PromptRenderer
from ivr.media.channel import Channel
from ivr.media.errors import CallerHangupError, CallOnHoldError
from ivr.media.player import NOTHING, BargeIn, Prompt
from ivr.media.speech_buffer import SpeechSink
from ivr.media.speech_sinks import RecordingSink
from ivr.transports.call_leg import CallLeg

REPEAT_KEY = "*"
AGENT_KEY = "0"
MAX_REPEATS = 5
STRAY_WORD_S = 1.2
"""Speech that has paused this soon after a request was said over it, and leaves the caller all their time to begin."""


class ChallengeOutcome(Enum):
    """What came of a request to speak."""

    ANSWER = auto()
    """The caller has answered, or has let their time go by."""
    AGENT = auto()
    HELD = auto()
    """A hold cut the request or its answer short, and is now over."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Challenge:
    """A prompt that asks the caller to speak, and how to wait for the answer."""

    prompt: Prompt
    to_repeat: Prompt = NOTHING
    """The digits or the phrase, which follow `prompt`."""
    unforeseen: bool = False
    """Whether the caller cannot know the words beforehand, so that nothing said during `prompt` is their answer."""
    words: str | None
    """What the answer must say. It is None for a passphrase or free speech."""
    barge_in: bool
    timeout_s: float
    pause_s: float
    max_answer_s: float


class Dialogue:
    """Every method that waits raises `CallerHangupError` on a hang-up, and `CallAbortedError` if the call must end.

    None begins during a hold. `asking` and `key` raise `CallOnHoldError` if a hold interrupts them, and the others
    resume after it.
    """

    def __init__(
        self,
        line: CallLeg,
        channel: Channel,
        wording: PromptRenderer,
        variables: Mapping[str, str],
        tell: Observer,
        replayed: Sequence[str],
    ) -> None:
        self.language = "en"
        """The code of the language that the running step speaks, with any variable filled in."""
        self.tell = tell
        self.has_screen = line.info.transport == "webrtc"
        self._line = line
        self._channel = channel
        self._wording = wording
        self._variables = variables
        self._replayed = list(replayed)

    @property
    def spoke(self) -> bool:
        """Whether the caller said anything in the latest answer."""
        return self._channel.spoke

    def time(self) -> float:
        """The plan's clock, in seconds. It stands still during hold."""
        return self._channel.time()

    async def prompt(self, speech: Speech) -> Prompt:
        """Turn a plan's speech into audio, with the call's variables filled in."""
        return await self._wording.prompt(speech, self._variables, self.language)

    def hint(self, hint: Hint | None) -> Speech:
        """What to tell a caller who cannot be heard well. It may be nothing."""
        return () if hint is None else self.optional(hint)

    def optional(self, name: str) -> Speech:
        """A built-in prompt, or nothing if the plan does without it."""
        return () if self._wording.leaves_out(name, self.language) else built_in(name)

    def digits(self, digits: str, group: int) -> Prompt:
        return self._wording.digits(digits, self.language, group)

    def replayed_words(self) -> str | None:
        """In a load test, the words of the replayer's next recording. The last ones are repeated for ever."""
        words = self._replayed
        return words.pop(0) if len(words) > 1 else next(iter(words), None)

    async def say(self, prompt: Prompt, barge_in: BargeIn) -> None:
        while True:
            await self._channel.off_hold()
            self.tell(CallEvent("prompt", prompt.text))
            with suppress(CallOnHoldError):
                return await self._channel.play(prompt, barge_in)

    @asynccontextmanager
    async def asking(self, question: Prompt, barge_in: BargeIn, entry: ExpectedEntry) -> AsyncIterator[None]:
        """Put a question. A screen offers a place for the entry for as long as keys count."""
        await self._channel.off_hold()
        self.tell(CallEvent("prompt", question.text))
        takes_keys = barge_in in ("any", "key")
        if not takes_keys:
            await self._channel.play(question, barge_in)
        self._line.show({"entry": asdict(entry)})
        try:
            if takes_keys:
                await self._channel.play(question, barge_in)
            yield
        finally:
            self._line.show({"entry": None})

    async def key(self, timeout_s: float) -> str | None:
        """The next key that was typed, or None if there is none in time."""
        return await self._channel.key(timeout_s)

    def drop_keys(self) -> None:
        """Forget the keys that were typed ahead."""
        self._channel.drop_keys()

    def forgive(self, terminator: str) -> None:
        """An entry is complete without its terminator, so ignore one if the caller types it anyway."""
        self._channel.forgive(terminator)

    def recording(self, max_speech_s: float) -> RecordingSink:
        return RecordingSink(max_speech_s, base_of(self.language), self._channel.wake)

    async def hear(self, request: Challenge, answer: SpeechSink, *, offer_agent: bool) -> ChallengeOutcome:
        """Play the request, and pass what the caller says to `answer`. After a hold, wait for it to end."""
        channel = self._channel
        keys = REPEAT_KEY + (AGENT_KEY if offer_agent else "")
        await channel.off_hold()
        try:
            with channel.listening(answer, request.pause_s, keys=keys, keep_early=request.words is None):
                for _ in range(1 + MAX_REPEATS):
                    await self._exchange(request, lambda: answer.complete or channel.has_key)
                    if answer.complete or not channel.has_key:
                        break
                    key = channel.take_key()
                    self.tell(CallEvent("keys", key))
                    if key == AGENT_KEY:
                        return ChallengeOutcome.AGENT
        except CallOnHoldError:
            await channel.off_hold()
            return ChallengeOutcome.HELD
        return ChallengeOutcome.ANSWER

    async def _exchange(self, request: Challenge, over: Callable[[], bool]) -> None:
        channel, prompt = self._channel, request.prompt + request.to_repeat
        self.tell(CallEvent("prompt", prompt.text, words=request.words))
        if request.unforeseen and not self.has_screen:  # A screen shows the digits at once, and the caller may begin.
            with channel.ignoring_speech():
                channel.start_playing(request.prompt, "off")
                await channel.until(lambda: over() or not channel.playing)
            prompt = request.to_repeat
        channel.start_playing(prompt, "speech" if request.barge_in and request.words is None else "off")
        await channel.until(lambda: over() or not channel.playing)
        asked_s = channel.time()
        while True:
            await channel.until(lambda: over() or channel.speaking, asked_s + request.timeout_s - channel.time())
            if over() or not channel.speaking:
                return
            await channel.until(lambda: over() or not channel.speaking, request.max_answer_s)
            if over() or channel.speaking or channel.paused_at_s > asked_s + STRAY_WORD_S:
                return

    async def overhear(self, answer: SpeechSink, pause_s: float, until_s: float) -> None:
        """Pass speech to `answer` with no prompt, until it is complete or `time` gives `until_s`.

        Here a hang-up only ends the answer, so that what was said by then is still used.
        """
        with self._channel.listening(answer, pause_s), suppress(CallerHangupError):
            await self.wait(lambda: answer.complete, until_s)

    async def wait(self, condition: Callable[[], object], until_s: float) -> None:
        """Say nothing until `condition` is true, or `time` gives `until_s`."""
        while True:
            await self._channel.off_hold(condition)
            with suppress(CallOnHoldError):
                return await self._channel.until(condition, until_s - self.time())
