"""Saying, collecting and menus."""

import numpy as np
import pytest
import soundfile

from ivr.demo.voices import ALICE
from tests.support import signals

LONG = "Thank you. " * 12


def collecting(settings, then="{done: echo, agent: agent, else: lost}"):
    return f"""
        steps:
          ask:
            collect: {{say: Thank you., into: entry, {settings}}}
            next: {then}
          echo: {{transfer: "{{entry}}"}}
          agent: {{transfer: agent}}
          lost: {{transfer: lost}}
    """


@pytest.mark.parametrize(
    ("settings", "entries", "taken"),
    [
        ("digits: 4-12", ["007007#"], "007007"),
        ("digits: 4-12", ["12345"], "12345"),
        ("digits: 4", ["123456"], "1234"),
        ("digits: 4-12", ["12#", "1234#"], "1234"),
        ("digits: 4-12", ["12*", "3456#"], "3456"),
        ("digits: 4-12", ["0"], "agent"),
        ("digits: 1-12", ["0#"], "0"),
        ("digits: 4, pattern: '9.*'", ["1234", "9234"], "9234"),
        ("terminator: '*'", ["12*"], "12"),
        ("terminator: none", ["12#", "34"], "34"),
        ("digits: 4, tries: 2", ["1#", "2#"], "lost"),
        ("digits: 4", [], "lost"),
    ],
)
def test_an_entry_is_taken_by_its_rules(desk, settings, entries, taken):
    assert desk.call(collecting(settings), lambda phone: phone.enter(*entries)).result.transfer == taken


def test_silence_and_bad_entries_escalate_apart(desk):
    async def script(phone):
        await phone.enter("1#")
        await phone.caller.wait_for_prompt()
        await phone.caller.wait_for_prompt()
        await phone.enter("2#", "3#")

    phone = desk.call(collecting("digits: 4, tries: 6, no_match: [one, two], no_input: [three, four]"), script)
    assert [prompt.split()[0] for prompt in phone.prompts] == ["Thank", "one", "three", "four", "two", "two"]
    assert phone.texts("outcome")[0] == "no_input"


def test_the_first_key_and_the_next_have_their_own_time_outs(desk):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        await phone.caller.pause(8)
        await phone.caller.press("12", gap_s=1.5)
        await phone.caller.pause(2.5)
        await phone.caller.press("3")

    phone = desk.call(collecting("timeout_s: 10, key_timeout_s: 2"), script)
    assert (phone.result.transfer, len(phone.prompts)) == ("12", 1)


def two_questions(second=""):
    return f"""
        steps:
          first:
            collect: {{say: Thank you., into: pin, digits: 4}}
            next: {{else: second}}
          second:
            collect: {{say: {LONG}, into: other, {second}}}
            next: {{else: echo}}
          echo: {{transfer: "{{pin}}-{{other}}"}}
    """


@pytest.mark.parametrize("gap_s", [0, 0.16, 2])
def test_a_hash_after_a_fixed_length_entry_does_not_answer_the_next_question(desk, gap_s):
    async def script(phone):
        await phone.caller.press("1234#", gap_s=gap_s)
        await phone.enter("56#")

    phone = desk.call(two_questions(), script)
    assert (phone.result.transfer, phone.texts("keys")) == ("1234-56", ["1234", "56"])
    assert phone.length_s > 5


@pytest.mark.parametrize(("setting", "taken"), [("", "1234-56"), ("type_ahead: no", "1234-78")])
def test_keys_typed_ahead_skip_the_question_unless_it_forbids_that(desk, setting, taken):
    async def script(phone):
        for key in "123456#":
            phone.caller.line.press(key)
        await phone.caller.pause(1)
        await phone.caller.press("78#")

    assert desk.call(two_questions(setting), script).result.transfer == taken


@pytest.mark.parametrize("also_as_events", [False, True])
def test_keys_are_heard_as_tones_and_count_once_beside_events(desk, also_as_events):
    async def script(phone):
        await phone.caller.wait_for_prompt()
        for key in "1122#":
            await phone.say(signals.key_tone(key))
            await phone.caller.press(key * also_as_events)
            await phone.caller.pause(0.1)

    assert desk.call(collecting("digits: 1-12"), script).result.transfer == "1122"


@pytest.mark.parametrize(
    ("barge_in", "by_key", "by_speech"),
    [("any", True, True), ("on", True, True), ("key", True, False), ("speech", False, True), ("no", False, False)],
)
def test_barge_in_is_by_key_by_speech_or_off(desk, barge_in, by_key, by_speech):
    plan = desk.plan(f"steps: {{hello: {{say: {{text: {LONG}, barge_in: {barge_in}}}}}}}")
    pressed = desk.call(plan, lambda phone: phone.caller.press("1"))
    spoken = desk.call(plan, lambda phone: phone.say(ALICE.digits("1234")))
    assert (pressed.length_s < 3, spoken.length_s < 3) == (by_key, by_speech)


@pytest.mark.parametrize(
    ("entries", "taken"), [(["1"], "a"), (["#"], "b"), (["7", "*", "1"], "a"), (["0"], "c"), (["7"] * 3, "d")]
)
def test_a_menu_takes_the_keys_that_next_names(desk, entries, taken):
    plan = """
        steps:
          menu: {menu: Thank you., next: {1: a, "#": b, agent: c, else: d}}
          a: hangup
          b: hangup
          c: hangup
          d: hangup
    """
    assert desk.call(plan, lambda phone: phone.enter(*entries)).steps == ["menu", taken]


def played(desk, plan, **parameters):
    frames = []

    async def script(phone):
        phone.answered.send = frames.append

    desk.call(plan, script, **parameters)
    return b"".join(frame.pcm for frame in frames)


def pcm(frames):
    return b"".join(frame.pcm for frame in frames)


def test_text_recordings_digits_and_variables_are_played_in_order(desk):
    soundfile.write(desk.folder / "jingle.flac", np.repeat(signals.tone([440], 0.5), 2), 16000)
    plan = """
        inputs: [card]
        steps:
          hello:
            say: [{audio: jingle.flac}, "Your card ends in {card}.", {digits: "a9"}, "05"]
    """
    heard = played(desk, plan, card="42")
    pieces = [desk.prompts.file(desk.folder / "jingle.flac"), *map(desk.prompts.text, ["Your card ends in", *"42905"])]
    places = [heard.index(pcm(piece)) for piece in pieces]
    assert places == sorted(places)


def test_built_in_prompts_and_digits_are_replaced_by_language(desk):
    for name, hz in [("rien", 500), ("un", 700)]:
        soundfile.write(desk.folder / f"{name}.wav", signals.tone([hz], 0.3), 8000)
    plan = """
        prompts:
          fr: {no_input: {audio: rien.wav}, 1: {audio: un.wav}}
        steps:
          ask:
            language: %s
            menu: {say: {digits: 1}, tries: 2}
            next: {1: end, else: end}
          end: hangup
    """
    own = [pcm(desk.prompts.file(desk.folder / name)) for name in ("rien.wav", "un.wav")]
    assert [part in played(desk, plan % "fr") for part in own] == [True, True]
    assert [part in played(desk, plan % "en") for part in own] == [False, False]


def test_a_screen_is_told_what_to_enter_and_its_caller_has_time_to_type_it(desk):
    plan = """
        steps:
          menu: {menu: Thank you., next: {2: pin, 1: pin, else: pin}}
          pin: {collect: {say: Goodbye., into: pin, digits: 4-6, secret: true}, next: {else: end}}
          end: hangup
    """

    async def script(phone):
        await phone.enter("1")
        await phone.caller.pause(45)
        await phone.caller.press("1234#")

    phone = desk.call(plan, script, transport="webrtc")
    assert [note.get("prompt") or note["entry"] for note in phone.notes] == [
        "Thank you.",
        {"kind": "menu", "secret": False, "least": 1, "most": 1, "terminator": "", "keys": "120"},
        None,
        "Goodbye.",
        {"kind": "digits", "secret": True, "least": 4, "most": 6, "terminator": "#", "keys": ""},
        None,
    ]
    assert phone.texts("outcome")[1] == "done"
    assert desk.call(plan, script).texts("outcome")[1] == "no_input"
