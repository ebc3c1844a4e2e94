import math

import numpy as np
import pytest

from engine import Policy
from engine.audio import RATE
from engine.deciding.session import Phase
from engine.errors import InputError
from engine.training.augmentation import room, through_poor_codec
from ivr.demo.voices import ALICE, BOB, PASSPHRASES
from tests.support import signals
from tests.support.answers import answer, engine, joined, passphrase_print, voiceprint

FIRST, SECOND, THIRD = "48207156", "93170462", "05638291"
FREE, PHRASE = Policy("free"), Policy("phrase")


def session(policy=None, **options):
    return engine().session(voiceprint(ALICE), policy or Policy(), **options)


def test_the_right_voice_with_the_right_digits_is_accepted_on_the_first_trial():
    verdict = answer(session(), ALICE.digits(FIRST), FIRST)
    assert (verdict.decision, verdict.trials) == ("accept", 1)


def test_another_voice_gets_a_second_trial_and_is_then_rejected_on_both_answers():
    claim = session()
    first = answer(claim, BOB.digits(FIRST), FIRST)
    second = answer(claim, BOB.digits(SECOND), SECOND)
    assert (first.ask, first.trials) == ("second_trial", 1)
    assert (second.decision, second.reason, second.trials) == ("reject", "voice", 2)
    assert second.speech_s > 1.5 * first.speech_s


def test_a_short_answer_uses_no_trial_and_still_counts():
    claim = session(Policy("free", early_accept=False))
    first = answer(claim, ALICE.digits("482"))
    second = answer(claim, ALICE.digits("0715"))
    assert (first.ask, first.trials) == ("more", 0)
    assert (second.decision, second.trials) == ("accept", 1)
    assert second.speech_s > engine().verify(None, ALICE.digits("0715"), FREE).speech_s + 0.5


def test_asking_again_is_bounded():
    claim = session(Policy("free", reasks=2))
    verdicts = [answer(claim, signals.silence(1)) for _ in range(3)]
    assert [verdict.ask for verdict in verdicts] == ["more", "more", None]
    assert (verdicts[-1].decision, verdicts[-1].score) == ("not_enough_speech", None)
    with pytest.raises(RuntimeError):
        claim.begin_answer()


def test_ample_evidence_accepts_before_the_caller_has_finished():
    long = ALICE.digits(FIRST + SECOND + THIRD)
    early, late = (answer(session(Policy("free", early_accept=on)), long) for on in (True, False))
    assert early.decision == late.decision == "accept"
    assert 2 <= early.speech_s < late.speech_s / 2


def test_nobody_is_rejected_early():
    long = BOB.digits(FIRST + SECOND + THIRD)
    assert answer(session(FREE), long).speech_s == engine().verify(None, long, FREE).speech_s


def test_an_unknown_account_goes_as_a_wrong_voice_does():
    claim = engine().session(None, Policy())
    assert answer(claim, ALICE.digits(FIRST), FIRST).ask == "second_trial"
    assert answer(claim, ALICE.digits(SECOND), SECOND).decision == "reject"


def test_only_an_accepted_answer_is_kept_for_learning():
    claim = session()
    answer(claim, BOB.digits(FIRST), FIRST)
    assert (claim.phase, claim.takes) == (Phase.WAITING, ())
    claim = session()
    answer(claim, ALICE.digits(FIRST), THIRD)
    answer(claim, ALICE.digits(SECOND), SECOND)
    assert (claim.phase, [take.text for take in claim.takes]) == (Phase.DECIDED, [SECOND])


def test_wrong_words_cost_no_trial_once_and_never_pass():
    claim = session()
    verdicts = [answer(claim, ALICE.digits(FIRST), asked) for asked in (SECOND, THIRD, SECOND)]
    assert [verdict.ask or verdict.decision for verdict in verdicts] == ["new_words", "second_trial", "reject"]
    assert all(verdict.reason == "wrong_words" and verdict.score < 0 for verdict in verdicts)


def test_a_recording_of_the_victim_lends_nothing_to_an_impostors_other_answer():
    alone = answer(session(), BOB.digits(SECOND), SECOND)
    claim = session()
    answer(claim, ALICE.digits(FIRST + THIRD), "11223344")
    helped = answer(claim, BOB.digits(SECOND), SECOND)
    assert helped.decision != "accept"
    assert helped.score == pytest.approx(alone.score, abs=1e-3)


@pytest.mark.parametrize("recorded", ["48", "482", FIRST, FIRST + THIRD])
@pytest.mark.parametrize("victim_first", [True, False])
def test_a_recording_of_the_victim_and_an_impostor_reading_the_digits_in_one_answer(recorded, victim_first):
    parts = [ALICE.digits(recorded), BOB.digits(SECOND)]
    assert answer(session(), joined(*parts[:: 1 if victim_first else -1]), SECOND).decision != "accept"


@pytest.mark.parametrize(
    "recording", [THIRD + FIRST + SECOND, FIRST + SECOND, SECOND + FIRST, "".join(f"{d}93" for d in FIRST)]
)
def test_a_long_recording_that_holds_the_digits_is_not_accepted(recording):
    assert answer(session(), ALICE.digits(recording), FIRST).reason == "wrong_words"


NOT_SPEECH = {
    "silence": signals.silence(4),
    "40 ms": ALICE.digits(FIRST)[RATE // 4 : RATE // 4 + 320],
    "empty": signals.silence(0),
    "hiss": signals.hiss(6),
    "road": signals.road_noise(6),
    "tone": signals.tone([440], 5),
    "music": signals.hold_music(8),
    "clicks": signals.clicks(5),
    "coughs": joined(*(joined(signals.cough(seed=seed), signals.silence(0.3)) for seed in range(6))),
}


@pytest.mark.parametrize("sound", NOT_SPEECH)
@pytest.mark.parametrize("text", [None, FIRST])
def test_what_is_not_speech_uses_no_trial(sound, text):
    verdict = engine().verify(voiceprint(ALICE), NOT_SPEECH[sound], Policy() if text else FREE, text=text)
    assert (verdict.decision, verdict.trials) == ("not_enough_speech", 0)
    assert verdict.score is None or math.isfinite(verdict.score)


def test_speech_clipped_throughout_gets_a_hint_and_is_not_accepted():
    clipped = np.clip(ALICE.digits(FIRST) * 60.0, -32768, 32767).astype(np.int16)
    verdict = answer(session(), clipped, FIRST)
    assert (verdict.ask, verdict.hint) == ("more", "clipped")


def test_a_faint_or_noisy_failure_says_so():
    voice = BOB.digits(FIRST)
    assert answer(session(FREE), signals.at_level(voice, -51)).hint == "quiet"
    assert (
        answer(session(FREE), signals.mix(signals.at_level(voice, -24), signals.hiss(len(voice) / RATE, -29))).hint
        == "noisy"
    )
    assert answer(session(FREE), voice).hint is None


def test_a_failure_from_across_a_room_or_through_a_poor_codec_says_so():
    rng, voice = np.random.default_rng(0), BOB.digits(FIRST + SECOND)
    lines = {
        "speakerphone": np.convolve(voice, room(rng, far=True)),
        "compressed": through_poor_codec(rng, voice.astype(np.float32)),
    }
    for hint, played in lines.items():
        assert answer(session(FREE), (played * (16000 / np.abs(played).max())).astype(np.int16)).hint == hint


def phrase_verdict(voice, phrase=0, take=0, **options):
    return answer(
        engine().session(passphrase_print(ALICE), PHRASE, **options),
        voice.passphrases("test", PASSPHRASES[phrase])[take],
    )


def test_a_passphrase_needs_the_voice_and_the_phrase():
    assert phrase_verdict(ALICE).decision == "accept"
    assert phrase_verdict(BOB).reason == "voice"
    assert phrase_verdict(ALICE, phrase=1).reason == "wrong_words"


def test_half_a_passphrase_is_not_the_passphrase():
    take = ALICE.passphrases()[0]
    verdict = answer(engine().session(passphrase_print(ALICE), PHRASE), take[: len(take) * 6 // 10])
    assert verdict.reason == "wrong_words"


def test_a_passphrase_heard_before_is_refused_even_over_another_line():
    earlier = phrase_verdict(ALICE).fingerprints
    assert phrase_verdict(ALICE, take=1, earlier=earlier).decision == "accept"
    take = np.convolve(ALICE.passphrases()[0], [0.4, 0.2, -0.1])
    replayed = signals.mix(joined(np.zeros(1237), take), signals.hiss(len(take) / RATE, -52))
    verdict = answer(engine().session(passphrase_print(ALICE), PHRASE, earlier=earlier), replayed)
    assert (verdict.decision, verdict.reason) == ("reject", "repeated_audio")


def test_a_recording_of_the_enrolment_is_refused_except_in_a_load_test():
    take = ALICE.passphrases("enrol")[0]
    assert engine().verify(passphrase_print(ALICE), take, PHRASE).reason == "repeated_audio"
    assert engine().verify(passphrase_print(ALICE), take, Policy("phrase", refuse_repeats=False)).decision == "accept"


def test_a_watched_voice_is_flagged_whoever_it_claims_to_be_and_whatever_it_says():
    watch_list = engine().gallery({"fraudster": voiceprint(BOB)})
    assert answer(session(watch_list=watch_list), BOB.digits(FIRST), FIRST).watched == "fraudster"
    assert answer(session(watch_list=watch_list), BOB.digits(FIRST), SECOND).watched == "fraudster"
    assert answer(session(watch_list=watch_list), ALICE.digits(FIRST), FIRST).watched is None


@pytest.mark.parametrize("rate", [0, 1e-6, 0.5, float("nan")])
def test_a_rate_that_the_data_cannot_support_is_refused(rate):
    with pytest.raises(InputError, match="cannot support"):
        Policy(false_accept_rate=rate)
