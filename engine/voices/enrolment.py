"""From takes to a voiceprint, and the checks that they deserve one."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

from engine.asr.languages import ENGLISH
from engine.asr.lexicon import MAX_WORDS, as_digits, words_of
from engine.asr.speaker_digits import OwnDigits
from engine.asr.text_verification import check_text, passphrase_misfit, template_of
from engine.asr.utterance import Utterance
from engine.asr.utterance_stream import hear
from engine.audio import RATE
from engine.errors import EnrolmentError
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.digit_enrolment import MOST_DIGITS, DigitTake, Learnt, learn_english, learn_from_order
from engine.voices.fusion import Fusion
from engine.voices.multi_speaker import Segment, find_second_speaker, stretch_like
from engine.voices.replay_detection import fingerprint
from engine.voices.sketches import sketch_of
from engine.voices.voiceprint import Take, Voiceprint

LEAST_S, LEAST_PASSPHRASE_S = 4.0, 2.0
MOST_TEMPLATES = 6
LONGEST_PASSPHRASE_S = 15.0
MOST_HEARD_S = 120
"""A voiceprint is made from this much of the takes at most, since memory grows with their length."""
MOST_LANGUAGES = 4
"""A voiceprint holds digits in this many languages at most, those of the latest takes."""
_LEAST_CONSONANTS = 0.015
"""A deep vibrato passes for vowels. The least share of consonants in the evaluation sets' enrolments is about 6%."""
_LEAST_ADDED_S = 1.0
_STRANGERS_ADDED = 0.05
"""An added take is verified as a caller is, at this false-accept rate. Whoever adds it has other proof too."""


class HeardTake(NamedTuple):
    number: int
    """Its place among the takes as the user gave them, from 1."""
    take: Take
    heard: Utterance


def hear_take(take: Take) -> tuple[Utterance, bool]:
    """The speech to enrol, and whether it has the take's words. A wrong transcript loses none of it.

    The words of a take that is not in English cannot be checked by themselves.
    """
    heard = hear(take.speech)
    if not take.text or take.language != ENGLISH or not heard.speech_s:
        return heard, True
    said = check_text(heard, take.text).said if len(words_of(take.text)) <= MAX_WORDS else None
    return said or heard, said is not None


def hear_all(takes: Sequence[Take], passphrase: bool) -> list[HeardTake]:
    """Those that have any speech. The longest are cut until all fit in `MOST_HEARD_S`, and then have no words."""
    numbered, room = list(enumerate(takes, 1)), MOST_HEARD_S * RATE
    if passphrase and sum(len(take.speech) for take in takes) > room:
        numbered = numbered[-MOST_TEMPLATES:]  # Half a passphrase is of no use.
    lengths = sorted(len(take.speech) for _, take in numbered)
    longest = max(((room - sum(lengths[:place])) // (len(lengths) - place) for place in range(len(lengths))), default=0)
    kept = ((number, take if len(take.speech) <= longest else take.opening(longest)) for number, take in numbered)
    all_heard = (HeardTake(number, take, hear_take(take)[0]) for number, take in kept)
    return [one for one in all_heard if one.heard.speech_s]


def _usable(takes: Sequence[HeardTake], least_s: float) -> list[HeardTake]:
    usable = [one for one in takes if one.heard.usable]
    speech_s = sum(one.heard.speech_s for one in usable)
    if speech_s < least_s <= sum(one.heard.speech_s for one in takes):
        raise EnrolmentError("poor_quality", "the speech is clipped throughout; record it at a lower level")
    if speech_s < least_s:
        raise EnrolmentError("not_enough_speech", f"{speech_s:.1f} s of speech, and enrolment needs {least_s:g} s")
    return usable


def _where(takes: Sequence[HeardTake], stretch: Segment) -> str:
    number, take, _ = takes[stretch.take]
    return f"take {number}, from {take.second_of(stretch.first):.0f} s to {take.second_of(stretch.last):.0f} s"


def _check_one_caller(fusion: Fusion, takes: Sequence[HeardTake], prompts: Voiceprint | None) -> None:
    heard = [one.heard for one in takes]
    if prompts and (stretch := stretch_like(fusion, heard, prompts)):
        raise EnrolmentError("prompt_voice", f"the voice of our own prompts speaks in {_where(takes, stretch)}")
    if stretch := find_second_speaker(fusion, heard):
        raise EnrolmentError("mixed_voices", f"a second voice speaks in {_where(takes, stretch)}")


def _check_one_phrase(takes: Sequence[HeardTake]) -> None:
    if len(takes) < 2:
        raise EnrolmentError("not_enough_speech", "a passphrase needs at least two takes")
    if max(one.heard.speech_s for one in takes) > LONGEST_PASSPHRASE_S:
        raise EnrolmentError("mixed_phrases", f"a passphrase may last {LONGEST_PASSPHRASE_S:g} s at most")
    pairs = (
        pair for pair in combinations(takes, 2) if passphrase_misfit(pair[0].heard, template_of(pair[1].heard)) < 1
    )
    alike = Counter(one.number for pair in pairs for one in pair)
    for one in takes:
        if not alike[one.number]:
            raise EnrolmentError("mixed_phrases", f"take {one.number} is not the same phrase as the others")


def check_enrolment(fusion: Fusion, takes: Sequence[HeardTake], passphrase: bool, prompts: Voiceprint | None) -> None:
    usable = _usable(takes, LEAST_PASSPHRASE_S if passphrase else LEAST_S)
    if passphrase:
        _check_one_phrase(usable[-MOST_TEMPLATES:])
    elif sum(one.heard.consonant_s - _LEAST_CONSONANTS * one.heard.speech_s for one in usable) < 0:
        raise EnrolmentError("not_enough_speech", "the sound has almost no consonants, as music or humming has none")
    _check_one_caller(fusion, usable, prompts)


def check_addition(fusion: Fusion, claim: ClaimScorer, takes: Sequence[HeardTake], prompts: Voiceprint | None) -> None:
    """Each take must pass by itself, or a stranger's could come in beside the speaker's own."""
    usable, templates = _usable(takes, _LEAST_ADDED_S), claim.voiceprint.templates
    _check_one_caller(fusion, usable, prompts)
    for number, _, heard in usable:
        if templates and min(passphrase_misfit(heard, template) for template in templates) >= 1:
            raise EnrolmentError("mixed_phrases", f"take {number} is not the enrolled passphrase")
        if claim.compute_llr(heard)[1] < claim.threshold(_STRANGERS_ADDED):
            raise EnrolmentError("mixed_voices", f"take {number} is not the enrolled voice")


def _with_digits(takes: Sequence[HeardTake]) -> list[DigitTake]:
    return [(one.heard, as_digits(one.take.text or "")) for one in takes]


def _by_language(takes: Sequence[HeardTake]) -> dict[str, list[HeardTake]]:
    """The language of the latest take comes first."""
    languages = dict.fromkeys(one.take.language for one in reversed(takes))
    return {language: [one for one in takes if one.take.language == language] for language in languages}


def wrong_takes(takes: Sequence[Take]) -> list[int]:
    """The places of the takes that have a text and do not say it."""
    heard = hear_all(takes, passphrase=False)
    right = {one.number for one in heard if one.heard.text}
    for language, own in _by_language(heard).items():
        if language != ENGLISH:
            wrong = learn_from_order(_with_digits(own)).wrong
            right |= {one.number for place, one in enumerate(own) if place not in wrong}
    return [place for place, take in enumerate(takes) if take.text and place + 1 not in right]


def _refusal(language: str, takes: Sequence[HeardTake], learnt: Learnt) -> EnrolmentError:
    if learnt.missing:
        return EnrolmentError(
            "missing_digits",
            f"digits in the language {language!r} are learnt from the first {MOST_DIGITS} that the takes say, and "
            f"those lack {', '.join(learnt.missing)}; have every digit said three times or more",
        )
    numbers = ", ".join(str(takes[place].number) for place in learnt.wrong)
    return EnrolmentError("wrong_digits", f"the digits of the text were not heard in take {numbers}")


def _own_digits(takes: Sequence[HeardTake], check: bool) -> dict[str, OwnDigits]:
    """English can do without them, so only strings in another language are refused if they teach none."""
    found: dict[str, OwnDigits] = {}
    for language, own in _by_language(takes).items():
        strings = _with_digits(own)
        learnt = Learnt(learn_english(strings)) if language == ENGLISH else learn_from_order(strings)
        if learnt.digits:
            found[language] = learnt.digits
        elif check and language != ENGLISH and any(digits for _, digits in strings):
            raise _refusal(language, own, learnt)
        if len(found) == MOST_LANGUAGES:
            break
    return found


def voiceprint_of(
    fusion: Fusion, model_id: str, takes: Sequence[HeardTake], passphrase: bool, learned: Sequence[Take], check: bool
) -> Voiceprint:
    """Takes that are clipped throughout are left out, unless there are no others."""
    takes, lessons = [one for one in takes if one.heard.usable] or takes, hear_all(learned, passphrase=False)
    heard = [one.heard for one in takes]
    if not heard:
        raise EnrolmentError("not_enough_speech", "the takes hold no speech")
    phrases = heard[-MOST_TEMPLATES:] if passphrase else []
    return Voiceprint(
        model_id=model_id,
        models=fusion.enrol([*heard, *(one.heard for one in lessons)]),
        templates=tuple(map(template_of, phrases)),
        fingerprints=tuple(map(fingerprint, phrases)),
        digits={} if passphrase else _own_digits([*takes, *lessons], check),
        sketch=sketch_of(heard),
        segments=fusion.extract_segments(heard),
    )
