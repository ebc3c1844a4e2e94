"""Verifying callers, those who struggle and those who cheat."""

import asyncio
from collections import deque
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from engine.audio import RATE
from ivr.demo.voices import ALICE, BOB, PASSPHRASES
from ivr.dialplan.call.services import Services
from ivr.frames import frames_of
from ivr.media.speech_sinks import ScoringSink
from ivr.simulation.stubs import seeded_digits
from ivr.simulation.virtual_time import run_in_virtual_time
from ivr.speakers import Proof, takes_from
from tests.support import signals
from tests.support.answers import takes_of
from tests.support.plans import Echo
from tests.support.stores import enrol


def verifying(settings="", exits="", top=""):
    return f"""
        inputs: [account]
        {top}
        steps:
          voice:
            verify: {{speaker: "{{account}}", {settings}}}
            next: {{accept: end, else: end, {exits}}}
          end: hangup
    """


def answering(*answers):
    """Each answer is a function of the words asked for. The last is repeated."""
    left = deque(answers)
    return lambda phone: phone.answer(lambda words: (left.popleft() if len(left) > 1 else left[0])(words))


def other_digits(words):
    return "".join(str((int(digit) + 3) % 10) for digit in words)


def asked(phone):
    return [turn.words for turn in phone.turns if turn.kind == "prompt"]


def test_the_speaker_is_accepted_without_waiting_out_the_pause(desk):
    account, latencies = desk.account(), []
    early = desk.call(verifying("pause_s: 9"), answering(ALICE.digits), account=account, on_decided=latencies.append)
    late = desk.call(verifying("pause_s: 9, early_accept: no"), answering(ALICE.digits), account=account)
    assert (early.result.decision, early.result.speaker, len(latencies)) == ("accept", account, 1)
    assert late.result.decision == "accept"
    assert late.length_s > early.length_s + 5


@pytest.mark.parametrize(
    ("voice", "spoken_s", "decision", "reason"),
    [
        (ALICE, 9, "accept", None),
        (BOB, 9, "reject", "voice"),
        (ALICE, 4, "reject", "hangup"),
        (ALICE, 1, "not_enough_speech", "hangup"),
    ],
)
def test_a_call_whose_running_score_nobody_sees_ends_as_a_watched_one_does(desk, voice, spoken_s, decision, reason):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(voice.digits("48207156")[: spoken_s * RATE])
        if reason == "hangup":
            await phone.caller.hang_up()

    entries = []
    for options in {}, {"show_scores": True}:
        account = desk.account()
        desk.call(verifying("trials: 1"), script, account=account, draw_digits=lambda _: "48207156", **options)
        entries += desk.verifications(account)
    assert [(entry["decision"], entry["reason"]) for entry in entries] == [(decision, reason)] * 2
    assert entries[1]["score"] == pytest.approx(entries[0]["score"], abs=0.05)


def test_a_wrong_voice_and_an_unknown_account_get_the_same_call(desk):
    wrong, unknown = (
        desk.call(verifying(), answering(BOB.digits), account=desk.account(voice), draw_digits=seeded_digits("same"))
        for voice in (ALICE, None)
    )
    assert (wrong.prompts, wrong.length_s) == (unknown.prompts, unknown.length_s)
    assert any(prompt.startswith("Let us try once more") for prompt in wrong.prompts)
    assert [(phone.result.decision, phone.result.reason) for phone in (wrong, unknown)] == [("reject", "voice")] * 2


def test_a_plan_may_branch_on_an_unknown_account(desk):
    phone = desk.call(verifying(exits="not_enrolled: end"), account=desk.account(None))
    assert (phone.result.decision, phone.prompts) == ("not_enrolled", [])


def test_a_server_never_asks_for_the_same_digits_twice(desk):
    default = Services.__dataclass_fields__["draw_digits"].default
    calls = [desk.call(verifying(), account=desk.account(None), draw_digits=default) for _ in range(2)]
    assert len({words for phone in calls for words in asked(phone)}) == 6


@pytest.mark.parametrize("count", [6, 10, 16])
def test_a_string_repeats_no_digit_until_it_has_all_ten_and_any_digit_can_be_anywhere(count):
    strings = [seeded_digits(str(seed))(count) for seed in range(300)]
    assert {(len(one), len(set(one[:10])), len(set(one[10:]))) for one in strings} == {
        (count, min(count, 10), max(count - 10, 0))
    }
    assert not any(a == b for one in strings for a, b in pairwise(one))
    assert {len(set(place)) for place in zip(*strings, strict=True)} == {10}


def test_the_digits_count_and_grouping_are_settings(desk):
    phone = desk.call(verifying("digits: 9, group: 3"), answering(ALICE.digits), account=desk.account())
    assert [len(group.split()) for group in phone.prompts[0].partition(". ")[2].split(",")] == [3, 3, 3]
    assert phone.result.decision == "accept"


def test_the_first_wrong_words_get_a_new_string_and_cost_no_trial(desk):
    script = answering(lambda words: ALICE.digits(other_digits(words)), ALICE.digits)
    phone = desk.call(verifying("trials: 1"), script, account=desk.account())
    assert (phone.result.decision, len(set(asked(phone)))) == ("accept", 2)


def test_a_recording_of_the_speaker_and_an_impostor_reading_the_digits_do_not_add_up(desk):
    script = answering(lambda words: ALICE.digits(other_digits(words)), BOB.digits)
    assert desk.call(verifying(), script, account=desk.account()).result.decision == "reject"


def test_digits_read_slowly_are_one_answer(desk):
    script = answering(lambda words: ALICE.digits(words, pause_s=1.9))
    phone = desk.call(verifying(), script, account=desk.account())
    assert (phone.result.decision, len(phone.prompts)) == ("accept", 1)


def test_star_repeats_the_same_digits_and_zero_leaves_at_no_cost(desk):
    account = desk.account()
    phone = desk.call(verifying(), lambda phone: phone.enter("*", "5*", "0"), account=account)
    assert (len(asked(phone)), len(set(asked(phone))), phone.texts("outcome")[0]) == (3, 1, "agent")
    assert (phone.result.decision, phone.result.reason) == ("not_enough_speech", "agent")
    assert [entry["reason"] for entry in desk.verifications(account)] == ["agent"]
    assert desk.speakers.directory.account(account).failures == 0


def test_leaving_for_an_agent_after_a_failed_trial_counts_as_a_failure(desk):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(BOB.digits(phone.words))
        await phone.enter("0")

    account = desk.account()
    assert desk.call(verifying(), script, account=account).result.decision == "reject"
    assert desk.speakers.directory.account(account).failures == 1


def test_spoiling_an_answer_that_could_have_been_accepted_does_not_dodge_the_lock_out(desk):
    def digits_then_chatter(words):
        return np.concatenate([BOB.digits(words), signals.silence(1.2), BOB.sentences()[0].samples])

    account = desk.account()
    phone = desk.call(verifying(), answering(digits_then_chatter, lambda _: signals.silence(1)), account=account)
    assert phone.result.decision == "not_enough_speech"
    assert desk.speakers.directory.account(account).failures == 1


NOT_SPEECH = {
    "silence": lambda: signals.silence(1),
    "cough": signals.cough,
    "clicks": lambda: signals.clicks(3),
    "key tones": lambda: np.concatenate([np.pad(signals.key_tone(key), (0, 800)) for key in "123456789" * 2]),
    "music": lambda: signals.hold_music(6),
    "road": lambda: signals.road_noise(6),
    "40 ms": lambda: ALICE.digits("9")[2000:2320],
}


@pytest.mark.parametrize("sound", NOT_SPEECH)
def test_what_is_not_speech_uses_no_trial_and_asking_again_is_bounded(desk, sound):
    account = desk.account()
    phone = desk.call(verifying(), answering(lambda _: NOT_SPEECH[sound]()), account=account)
    assert (phone.result.decision, len(phone.prompts)) == ("not_enough_speech", 3)
    assert [entry["trials"] for entry in desk.verifications(account)] == [0]
    assert desk.speakers.directory.account(account).failures == 0


def test_speech_that_was_too_short_still_counts_when_more_is_asked_for(desk):
    sentences = iter(ALICE.sentences())
    script = answering(lambda _: next(sentences).samples[: round(1.7 * RATE)])
    account = desk.account(sentences=True)
    phone = desk.call(verifying("mode: free, trials: 1"), script, account=account)
    assert phone.prompts[1].startswith("I need to hear a little more")
    (verification,) = desk.verifications(account)
    assert (verification["trials"], verification["speech_s"] >= 2) == (1, True)


def test_a_clipped_line_gets_a_spoken_hint(desk):
    script = answering(lambda words: signals.at_level(ALICE.digits(words), 15), ALICE.digits)
    phone = desk.call(verifying(), script, account=desk.account())
    assert "The sound is distorted" in phone.prompts[1]


def test_a_caller_who_never_stops_talking_is_cut_off(desk):
    async def script(phone):
        await phone.say(np.tile(BOB.digits("0123456789"), 30))

    phone = desk.call(verifying("max_answer_s: 5"), script, account=desk.account())
    assert phone.result.decision == "reject"
    assert phone.length_s < 60


@pytest.fixture
def scored(monkeypatch):
    """All the audio that reaches the engine."""
    audio, feed = bytearray(), ScoringSink.feed
    monkeypatch.setattr(ScoringSink, "feed", lambda self, pcm: (audio.extend(pcm), feed(self, pcm)))
    return audio


@pytest.mark.parametrize(("down_db", "late_s"), [(10, 0.02), (10, 0.4), (18, 0.15), (25, 0.4), (15, 0.8), (12, 2.5)])
def test_the_echo_of_our_digits_is_never_scored(desk, scored, down_db, late_s):
    account = desk.account()
    phone = desk.call(verifying(), Echo(down_db, late_s).script(), account=account)
    assert (phone.result.decision, len(scored)) == ("not_enough_speech", 0)
    assert [entry["score"] for entry in desk.verifications(account)] == [None]


@pytest.mark.parametrize("late_s", [0.3, 0.8])
def test_a_caller_on_an_echoing_line_is_accepted(desk, late_s):
    phone = desk.call(verifying(), Echo(12, late_s).script(answering(ALICE.digits)), account=desk.account())
    assert (phone.result.decision, len(phone.prompts)) == ("accept", 1)


@pytest.mark.parametrize("word_at_s", [0.1, 3.5, 5.5])
def test_a_word_over_the_request_leaves_the_caller_all_their_time_to_begin(desk, word_at_s):
    async def script(phone):
        await phone.caller.pause(word_at_s)
        await phone.say(ALICE.sentences("test")[0].samples[: RATE * 3 // 4])
        await phone.caller.wait_for_prompt()
        await phone.caller.pause(4.4)
        assert len(phone.prompts) == 1
        await phone.say(ALICE.digits(phone.words))
        await phone.answer(ALICE.digits)

    assert desk.call(verifying(), script, account=desk.account()).result.decision == "accept"


def test_digits_said_over_the_prompt_are_kept_from_the_first(desk):
    async def script(phone):
        await phone.caller.pause(3)
        await phone.say(ALICE.digits(phone.words))

    phone = desk.call(verifying(), script, account=desk.account())
    assert (phone.result.decision, len(phone.prompts)) == ("accept", 1)


@pytest.mark.parametrize("start", ["voice", "hello"])
def test_the_first_word_is_kept_when_speech_cuts_a_prompt(desk, scored, start):
    plan = """
        inputs: [account]
        steps:
          hello: {say: Thank you. Thank you. Thank you., next: voice}
          voice: {verify: {speaker: "{account}", mode: free}, next: {else: end}}
          end: hangup
    """
    frames = frames_of(ALICE.digits("40718352"))
    first_word = [frame.pcm for frame in frames[:20] if np.abs(np.frombuffer(frame.pcm, np.int16)).max() > 1000]

    async def script(phone):
        while start not in phone.steps:
            await phone.caller.pause(0.02)
        await phone.caller.pause(0.6)
        await phone.caller.say(frames)

    desk.call(plan, script, account=desk.account())
    assert len(first_word) > 5
    assert all(pcm in scored for pcm in first_word)


def test_a_peer_that_sends_nothing_during_silence_still_ends_its_answer(desk):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(ALICE.digits(phone.words))
        phone.caller.line.send = lambda frame: None

    phone = desk.call(verifying("early_accept: no"), script, account=desk.account())
    assert (phone.result.decision, phone.length_s < 20) == ("accept", True)


@pytest.mark.parametrize(("said", "decision"), [(PASSPHRASES[0], "accept"), (PASSPHRASES[1], "reject")])
def test_a_prompted_phrase_must_be_the_one_that_is_said(desk, said, decision):
    soundfile.write(desk.folder / "phrase.wav", BOB.passphrases()[0], RATE)
    plan = verifying(f"mode: phrase, phrases: [{{text: {PASSPHRASES[0]}, audio: phrase.wav}}]")
    takes = iter(ALICE.passphrases("test", said))
    # Enrolled on both phrases, so that the voice passes with either and only the words can decide.
    account = desk.account(None)
    enrol(
        desk.speakers,
        account,
        takes=takes_from([*ALICE.passphrases("enrol"), *ALICE.passphrases("enrol", PASSPHRASES[1])]),
    )
    phone = desk.call(plan, answering(lambda _: next(takes)), account=account)
    assert (phone.result.decision, phone.words) == (decision, PASSPHRASES[0])


def test_five_failures_lock_the_voice_route_and_shadow_calls_never_do(desk):
    locking, shadow = desk.plan(verifying("trials: 1")), desk.plan(verifying("trials: 1", top="shadow: true"))
    account = desk.account()
    for _ in range(5):
        phone = desk.call(shadow, answering(BOB.digits), account=account)
        assert (phone.result.decision, phone.result.flags) == ("reject", ("shadow",))
    decisions = [desk.call(locking, answering(BOB.digits), account=account).result.decision for _ in range(6)]
    assert decisions == ["reject"] * 5 + ["locked"]


def test_a_shadow_accept_is_recorded_and_not_acted_on(desk):
    phone = desk.call(verifying("shadow: yes"), answering(ALICE.digits), account=desk.account())
    assert (phone.texts("outcome")[0], phone.result.decision, phone.result.flags) == ("shadow", "accept", ("shadow",))


def test_a_plan_cannot_branch_on_a_shadow_decision_and_a_later_real_one_is_no_shadow(desk):
    plan = """
        inputs: [account]
        steps:
          trial: {verify: {speaker: "{account}", shadow: true}, next: test}
          test: {branch: "{decision}", next: {shadow: real, else: end}}
          real: {verify: "{account}", next: {else: end}}
          end: hangup
    """
    phone = desk.call(plan, answering(ALICE.digits), account=desk.account())
    assert (phone.steps[2], phone.result.decision, phone.result.flags) == ("real", "accept", ())


def test_a_plan_cannot_branch_on_the_reason_for_a_shadow_decision(desk):
    plan = """
        inputs: [account]
        steps:
          trial: {verify: {speaker: "{account}", shadow: true}, next: test}
          test: {branch: {value: "{reason}", equals: ""}, next: {else: end}}
          end: hangup
    """
    phone = desk.call(plan, account=desk.account(None))
    assert (phone.result.reason, phone.texts("outcome")[1]) == ("no_speech", "yes")


@pytest.fixture
def bob_is_watched(desk):
    desk.speakers.watch_list.add("fraudster", takes_of(BOB), reason="test", actor="test")
    yield
    desk.speakers.watch_list.remove("fraudster", "test")


@pytest.mark.usefixtures("bob_is_watched")
def test_a_watched_voice_that_hangs_up_after_a_failed_trial_is_still_flagged(desk):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(BOB.digits(phone.words))
        await phone.caller.wait_for_prompt()
        await phone.caller.hang_up()

    account = desk.account()
    result = desk.call(verifying(), script, account=account).result
    assert (result.decision, result.reason, result.flags) == ("reject", "watch_list", ("watch_list",))
    assert [(entry["watched"], entry["trials"]) for entry in desk.verifications(account)] == [("fraudster", 1)]


@pytest.mark.usefixtures("bob_is_watched")
def test_a_voice_on_the_watch_list_is_flagged_and_can_be_branched_on(desk):
    account, plan = desk.account(), desk.plan(verifying(exits="watch_list: end"))
    fraud, genuine = (desk.call(plan, answering(voice.digits), account=account) for voice in (BOB, ALICE))
    assert (fraud.texts("outcome")[0], fraud.result.decision) == ("watch_list", "reject")
    assert (fraud.result.flags, genuine.result.flags) == (("watch_list",), ())


@pytest.mark.parametrize("load_test", [True, False])
def test_only_a_load_test_lets_the_caller_choose_the_digits(desk, load_test):
    words = {"load_test_words": "1 2 3 4 5 6 7 8|87654321"}
    phone = desk.call(verifying(), account=desk.account(None), load_test=load_test, **words)
    assert (asked(phone) == ["12345678", "87654321", "87654321"]) == load_test


def test_an_accept_does_not_carry_over_to_the_next_speaker(desk):
    plan = """
        inputs: [account, other]
        steps:
          first: {verify: "{account}", next: {accept: second, else: end}}
          second: {verify: "{other}", next: {else: end}}
          end: hangup
    """

    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.say(ALICE.digits(phone.words))
        await phone.caller.wait_for_prompt()
        await phone.caller.hang_up()

    other = desk.account(BOB)
    phone = desk.call(plan, script, account=desk.account(), other=other)
    assert (phone.steps, phone.result.speaker) == (["first", "second"], other)
    assert phone.result.decision != "accept"


def test_an_opted_out_speaker_is_not_asked_to_speak(desk):
    account = desk.account()
    desk.speakers.enrolments.opt_out(account, proof=Proof("operator", account), actor="test")
    phone = desk.call(verifying(), account=account)
    assert (phone.result.decision, phone.prompts) == ("opted_out", [])


def test_a_watched_voice_that_matches_its_account_is_rejected_at_no_cost(desk):
    account = desk.account(BOB)
    desk.speakers.watch_list.add("fraudster", takes_of(BOB), reason="test", actor="test")
    try:
        phone = desk.call(verifying(), answering(BOB.digits), account=account)
    finally:
        desk.speakers.watch_list.remove("fraudster", "test")
    assert (phone.texts("outcome")[0], phone.result.decision, phone.result.reason) == ("reject", "reject", "watch_list")
    assert desk.speakers.directory.account(account).failures == 0


def calls_at_once(desk, scripts):
    account, plan = desk.account(), desk.plan(verifying("trials: 1"))

    async def place_all():
        return await asyncio.gather(*(desk.place(plan, script, account=account) for script in scripts))

    return [phone.result.decision for phone in run_in_virtual_time(place_all())]


def test_silent_open_calls_do_not_shut_the_speaker_out(desk):
    assert calls_at_once(desk, [None] * 5 + [answering(ALICE.digits)]) == ["not_enough_speech"] * 5 + ["accept"]


def test_impostors_who_were_all_let_in_while_silent_still_get_five_attempts(desk):
    assert sorted(calls_at_once(desk, [answering(BOB.digits)] * 7)) == ["locked"] * 2 + ["reject"] * 5
