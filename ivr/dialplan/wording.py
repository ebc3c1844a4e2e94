"""Gives a plan's speech its audio: ahead of time for what is fixed, and during the call for variables."""

import asyncio
import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import numpy as np
import structlog

from engine.audio import RATE
from engine.errors import InputError
from ivr.dialplan.built_in import DIGITS, HINTS, OPTIONAL_HINTS, is_english, texts_in
from ivr.dialplan.speech import Part, Speech, built_in, spoken
from ivr.dialplan.templates import Template
from ivr.frames import frames_of
from ivr.media.errors import CallAbortedError
from ivr.media.player import NOTHING, Prompt
from ivr.prompts import Frames, Prompts, in_groups, pause, sentences

MAX_SPOKEN_CHARS = 100
"""No more than this much of a variable's value is spoken."""
TONE = frames_of((6000 * np.hanning(2400) * np.sin(2 * np.pi * 520 / RATE * np.arange(2400))).astype(np.int16))
"""Stands in for a sentence that has no audio, in a simulation."""

RENDER_TIMEOUT_S = 5.0

_RENDERING = ThreadPoolExecutor(1, "piper")
"""Piper has a thread of its own, so that calls that wait for it never take up the threads that the store needs."""
_NUMBER = re.compile(r"[0-9 +()-]*[0-9][0-9 +()-]*")

log = structlog.get_logger()


@cache
def _shipped(name: str, language: str) -> Part:
    return Part.model_construct(text=Template(((texts_in(language)[name], None),)))


class PromptRenderer:
    def __init__(
        self, prompts: Prompts, folder: Path, replaced: Mapping[str, Mapping[str, Speech]], voices: Mapping[str, str]
    ) -> None:
        """`replaced` has the plan's own versions of built-in prompts, and `voices` its Piper voices, by language."""
        self.files: list[Path] = []
        """The recordings that the plan names, whether or not they could be read."""
        self.tones = False
        """Whether a tone may stand in for a value that cannot be spoken. If not, the call fails."""
        self._prompts = prompts
        self._folder = folder
        self._replaced = replaced
        self._voices = {code: str(folder / name) if name.endswith(".onnx") else name for code, name in voices.items()}
        self._recordings: dict[str, Frames] = {}
        self._texts: dict[tuple[str, str], Frames] = {}
        self._left_out: set[tuple[str, str]] = set()

    @property
    def texts(self) -> set[tuple[str, str]]:
        """Each language and fixed text that has been prepared."""
        return set(self._texts)

    def is_translated(self, name: str, language: str) -> bool:
        return self._ships(language) or name in self._replaced.get(language, {})

    def _ships(self, language: str) -> bool:
        """Whether we have the built-in prompts' texts in this language, and the plan a voice to speak them."""
        return is_english(language) or (language in self._voices and bool(texts_in(language)))

    def resolve(self, part: Part, language: str) -> Iterator[tuple[Part, str]]:
        """A built-in prompt as the plan words it, or else as we do. One with no translation stays English."""
        if part.prompt is None:
            yield part, language
        elif part.prompt in self._replaced.get(language, {}):
            yield from ((own, language) for own in self._replaced[language][part.prompt])
        else:
            spoken_in = language if self._ships(language) else "en"
            yield _shipped(part.prompt, spoken_in), spoken_in

    def prepare(self, part: Part, language: str, *, render: bool) -> str | None:
        """Raises `InputError` for a bad recording. For a text that has no audio, returns why."""
        if part.audio is not None:
            self.files.append(self._folder / part.audio)
            self._recordings[part.audio] = self._prompts.file(self.files[-1])
            return None
        lack = None
        for text in (fixed.strip() for fixed, _ in part.text.pieces) if part.text else ():
            if len(text) > 1 and _NUMBER.fullmatch(text):
                continue
            try:
                self._texts[language, text] = self._audio(text, language, render)
            except InputError as error:
                lack = str(error)
                self._texts[language, text] = self._patched(text, language, render)
        return lack

    def prepare_optional(self, name: str, language: str, *, render: bool) -> None:
        """Leave a prompt out unless the plan words it, or the built-in one has audio and fits among its fellows."""
        own = self._replaced.get(language, {})
        if name in own:
            return
        fellows = (*HINTS, *OPTIONAL_HINTS) if name in OPTIONAL_HINTS else ("new_words",)
        recorded = any(part.audio for fellow in fellows for part in own.get(fellow, ()))
        ((part, _),) = self.resolve(built_in(name)[0], language)
        if recorded or not self._ships(language) or self.prepare(part, language, render=render) is not None:
            self._left_out.add((name, language))

    def leaves_out(self, name: str, language: str) -> bool:
        return (name, language) in self._left_out

    @staticmethod
    def reads_digits(part: Part) -> bool:
        pieces = part.text.pieces if part.text and not part.audio else ()
        return part.digits is not None or any(name or _NUMBER.fullmatch(fixed) for fixed, name in pieces)

    async def prompt(self, speech: Speech, variables: Mapping[str, str], language: str) -> Prompt:
        prompt = NOTHING
        for version in (version for written in speech for version in spoken(written, language)):
            for part, spoken_in in self.resolve(*version):
                if prompt.pieces:
                    prompt += Prompt("", (pause(0.25),))
                prompt += await self._part(part, variables, spoken_in)
        return prompt

    def digits(self, text: str, language: str, group: int = 4) -> Prompt:
        digits = "".join(digit for digit in text[:MAX_SPOKEN_CHARS] if digit in DIGITS)
        groups = (" ".join(digits[start : start + group]) for start in range(0, len(digits), group))
        return Prompt(", ".join(groups), in_groups([self._digit(digit, language) for digit in digits], group))

    def _digit(self, digit: str, language: str) -> Frames:
        part, spoken_in = next(self.resolve(built_in(digit)[0], language))
        return self._recordings[part.audio] if part.audio else self._texts[spoken_in, part.written]

    async def _part(self, part: Part, variables: Mapping[str, str], language: str) -> Prompt:
        if part.digits is not None:
            return self.digits(part.digits.fill(variables), language)
        if part.audio is not None:
            return Prompt(part.text.fill(variables) if part.text else part.audio, (self._recordings[part.audio],))
        assert part.text is not None
        pieces: list[Frames] = []
        for fixed, name in part.text.pieces:
            known = self._texts.get((language, fixed.strip()))
            pieces += self.digits(fixed, language).pieces if known is None else (known,)
            value = variables.get(name or "", "")[:MAX_SPOKEN_CHARS]
            if _NUMBER.fullmatch(value):
                pieces += self.digits(value, language).pieces
            elif value.strip():
                pieces.append(await self._value(value, language))
        return Prompt(part.text.fill(variables), tuple(pieces))

    async def _value(self, value: str, language: str) -> Frames:
        try:
            async with asyncio.timeout(RENDER_TIMEOUT_S):
                return await asyncio.get_running_loop().run_in_executor(
                    _RENDERING, self._prompts.value, value, language, self._voices.get(language)
                )
        except (InputError, TimeoutError) as error:
            if self.tones:
                return TONE
            # The error's own message quotes the value, which must not be logged.
            slow = isinstance(error, TimeoutError)
            needs = "needs Piper (`pip install 'ivr-verify[tts]'`) and a voice for its language"
            log.error("a value cannot be spoken", cause="Piper took too long" if slow else f"it {needs}")
            raise CallAbortedError("no_audio") from None

    def _audio(self, text: str, language: str, render: bool) -> Frames:
        if render:
            return self._prompts.text(text, language, self._voices.get(language))
        self._prompts.require_audio(text, language, self._voices.get(language))
        return ()

    def _patched(self, text: str, language: str, render: bool) -> Frames:
        frames: Frames = ()
        for sentence in sentences(text):
            try:
                frames += self._audio(sentence, language, render) + pause(0.2)
            except InputError:
                frames += TONE + pause(0.2)
        return frames
