import pytest

from ivr.media.dtmf_buffer import Keypad

LEAKING = ((0, "tone"), (0.06, "event"), (0.2, "tone"))


def counted(*presses):
    keypad = Keypad()
    return "".join(key for key, at_s, way in presses if keypad.is_new(key, at_s, in_band=way == "tone"))


@pytest.mark.parametrize(
    ("presses", "keys"),
    [
        ([("1", 0, "tone"), ("1", 0.3, "event")], "1"),
        ([("1", 0, "event"), ("1", 0.06, "tone")], "1"),
        ([("1", 0, "tone"), ("2", 0.2, "tone"), ("1", 0.25, "event"), ("2", 0.45, "event")], "12"),
        ([("1", 0, "tone"), ("1", 0.1, "event"), ("1", 0.2, "tone"), ("1", 0.3, "event")], "11"),
        ([("1", 0, "event"), ("1", 0.1, "event")], "11"),
        ([("1", 0, "tone"), ("1", 0.06, "event"), ("1", 0.2, "tone")], "1"),
        ([("1", 0, "tone"), ("1", 0.06, "event"), ("1", 4, "tone")], "1"),
        ([("1", at_s + late_s, way) for at_s in (0, 0.5, 5) for late_s, way in LEAKING], "111"),
        ([("1", 0, "tone"), ("1", 0.2, "tone")], "11"),
        ([("1", 0, "event"), ("1", 3, "tone")], "11"),
        ([("1", 0, "tone"), ("1", 3, "event")], "11"),
    ],
)
def test_one_press_counts_once_however_it_is_reported(presses, keys):
    assert counted(*presses) == keys


def test_only_a_prompt_terminator_is_forgiven():
    keypad = Keypad()
    keypad.forgive("#", 0)
    assert not keypad.is_new("#", 1, in_band=False)
    assert keypad.is_new("#", 2, in_band=False)
    keypad.forgive("#", 10)
    assert keypad.is_new("#", 20, in_band=False)
