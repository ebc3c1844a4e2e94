"""What `verify` and `enrol` share: the settings and the wording of a request to speak."""

from collections.abc import Iterator
from typing import Literal, Self

from pydantic import Field, model_validator

from engine.asr.lexicon import as_digits, require_known_words
from engine.errors import InputError
from ivr.dialplan.built_in import DIGITS, HINTS, OPTIONAL_HINTS, is_english
from ivr.dialplan.call import Call
from ivr.dialplan.call.dialogue import Challenge
from ivr.dialplan.speech import Part, Speech, built_in
from ivr.dialplan.step import Exits, Step
from ivr.dialplan.steps.keys import Seconds
from ivr.dialplan.templates import Filled
from ivr.files.yaml_files import Place
from ivr.media.player import NOTHING


class ChallengeStep(Step):
    shorthand = "speaker"

    speaker: Filled
    """Whom the caller claims to be, usually "{account}"."""
    mode: Literal["digits", "phrase", "free"] = "digits"
    """digits: a fresh random string. phrase: the caller's own passphrase, or one of `phrases`. free: any speech."""
    say: Speech | None = None
    """Replaces the built-in request, which comes before the digits or the phrase."""
    digits: int = Field(default=8, ge=6, le=16)
    group: int = Field(default=4, ge=1, le=16)
    """The digits are read out in groups of this many."""
    phrases: Speech = ()
    """English texts, of which each answer repeats one, drawn at random."""
    pause_s: float = Field(default=2.2, ge=0.6, le=10)
    """A pause this long ends an answer."""
    timeout_s: Seconds = 6
    """How long to wait for the caller to begin."""
    max_answer_s: float = Field(default=30, ge=5, le=120)
    barge_in: bool = True
    """Whether speech stops the request. Words to repeat are always read to the end, though we listen meanwhile."""

    @model_validator(mode="after")
    def _phrases_have_their_mode(self) -> Self:
        if self.phrases and self.mode != "phrase":
            raise ValueError("`phrases` needs mode: phrase")
        return self

    @property
    def own_passphrase(self) -> bool:
        return self.mode == "phrase" and not self.phrases

    def essential_speech(self) -> tuple[Part, ...]:
        return tuple(built_in(digit)[0] for digit in DIGITS) if self.mode == "digits" else self.phrases

    def built_in_prompts(self) -> tuple[str, ...]:
        return (*HINTS, *([] if self.say else [self._request_name()]), *(DIGITS if self.mode == "digits" else ()))

    def optional_prompts(self) -> tuple[str, ...]:
        return OPTIONAL_HINTS

    def mistakes(self, language: str, exits: Exits) -> Iterator[tuple[Place, str]]:
        if self.phrases and not is_english(language):
            yield (
                ("phrases",),
                f"`phrases` can be checked only in English, not in {language!r}; "
                "use mode: digits or the caller's own passphrase, which work in any language",
            )
        for index, phrase in enumerate(self.phrases):
            try:
                if phrase.text is None or phrase.text.variables:
                    raise InputError("a phrase needs its fixed `text`")
                require_known_words(phrase.text.outline)
            except InputError as error:
                yield ("phrases", index), str(error)

    async def request(
        self, call: Call, preface: Speech, *, instead: Speech | None = None, digits: str | None = None
    ) -> Challenge:
        """The next request to speak, with a phrase, or with `digits` or fresh ones. `instead` replaces its wording."""
        dialogue, words, to_repeat = call.dialogue, None, NOTHING
        replayed = dialogue.replayed_words() if self.mode == "digits" or self.phrases else None
        prompt = await dialogue.prompt(preface + (instead or self.say or built_in(self._request_name())))
        if self.mode == "digits":
            words = as_digits(replayed or "") or digits or call.draw_digits(self.digits)
            to_repeat = dialogue.digits(words, self.group)
        elif self.phrases:
            to_repeat = await dialogue.prompt((call.random().choice(self.phrases),))
            words = replayed or to_repeat.text
        return Challenge(
            prompt=prompt,
            to_repeat=to_repeat,
            unforeseen=self.mode == "digits" and not replayed,
            words=words,
            barge_in=self.barge_in,
            timeout_s=self.timeout_s,
            pause_s=self.pause_s,
            max_answer_s=self.max_answer_s,
        )

    def _request_name(self) -> str:
        if self.mode == "phrase":
            return "say_passphrase" if self.own_passphrase else "say_phrase"
        return "say_digits" if self.mode == "digits" else "say_anything"
