import asyncio

import pytest
import soundfile
from structlog.testing import capture_logs

from engine.errors import InputError
from ivr.dialplan.plan_set import PlanSet
from ivr.simulation.virtual_time import run_in_virtual_time
from tests.support import signals


def to(target, top=""):
    return f"{top}\nsteps:\n  ask: {{menu: Thank you., next: {{1: out, else: out}}}}\n  out: {{transfer: '{target}'}}"


def test_the_dialled_number_or_the_name_picks_the_plan(desk):
    sales = desk.write(to(1, "numbers: [+1 555-0100, 007]"), "sales.yaml")
    plans = PlanSet([sales, "verify", "enrol"], desk.prompts)
    picked = [plans.pick(dialled).name for dialled in ("15550100", "+15550100", "007", "sales", "enrol", "7", "")]
    assert picked == ["sales"] * 4 + ["enrol", "verify", "verify"]
    assert PlanSet([sales], desk.prompts).pick("7") is None


def test_two_plans_cannot_share_a_number(desk):
    with pytest.raises(InputError, match=r"b\.yaml: '10' is also .* of .*a\.yaml"):
        PlanSet([desk.write(to(1, "numbers: 10"), name) for name in ("a.yaml", "b.yaml")], desk.prompts)


def test_a_change_reaches_new_calls_and_leaves_those_in_progress(desk):
    plans = PlanSet([desk.write(to("old"))], desk.prompts)

    async def edit_then_press(phone):
        desk.write(to("newer"))
        await phone.caller.pause(2)
        assert plans.pick("") is not first
        await phone.caller.press("1")

    async def main():
        watching = asyncio.create_task(plans.watch())
        calls = [await desk.place(first, edit_then_press), await desk.place(plans.pick(""), lambda p: p.enter("1"))]
        watching.cancel()
        return [phone.result.transfer for phone in calls]

    first = plans.pick("")
    assert run_in_virtual_time(main()) == ["old", "newer"]


@pytest.mark.parametrize("damage", ["steps: {a: {say: x, next: b}}", "", to(1, "name: verify"), None])
def test_a_broken_plan_is_refused_and_the_old_one_stays_until_it_is_mended(desk, damage):
    path = desk.write(to("old"))
    plans = PlanSet([path, "verify"], desk.prompts)
    old = plans.named("plan")
    path.unlink() if damage is None else desk.write(damage)
    plans.reload()
    assert plans.pick("plan") is plans.named("plan") is old
    desk.write(to("mended"))
    plans.reload()
    assert plans.named("plan").nodes["out"].step.to.outline == "mended"


def test_a_changed_or_late_recording_is_loaded_too(desk):
    soundfile.write(desk.folder / "a.wav", signals.tone([440], 1), 8000)
    plans = PlanSet([desk.write("steps: {hello: {say: {audio: a.wav}}}")], desk.prompts)
    soundfile.write(desk.folder / "a.wav", signals.tone([440], 3), 8000)
    plans.reload()
    assert round(desk.call(plans.pick("")).length_s) == 3
    desk.write("steps: {hello: {say: {audio: later.wav}}}")
    plans.reload()
    soundfile.write(desk.folder / "later.wav", signals.tone([440], 5), 8000)
    plans.reload()
    assert round(desk.call(plans.pick("")).length_s) == 5


def test_a_sentence_with_no_audio_is_simulated_but_never_served(desk):
    unspoken = "steps: {hello: {say: Welcome to the llama helpline.}}"
    assert desk.call(unspoken).prompts == ["Welcome to the llama helpline."]
    with pytest.raises(InputError, match=r"plan\.yaml:1: no audio for .*pip install 'ivr-verify\[tts\]'"):
        PlanSet([desk.write(unspoken)], desk.prompts)
    plans = PlanSet([desk.write(to("old"))], desk.prompts)
    desk.write(unspoken)
    plans.reload()
    assert "out" in plans.named("plan").nodes


def test_a_value_that_cannot_be_spoken_goes_to_the_error_handler_and_not_to_the_log(desk):
    plan = "{inputs: [name], on_error: out, steps: {hello: {say: '{name}'}, out: {transfer: '200'}}}"
    served = PlanSet([desk.write(plan)], desk.prompts).pick("")
    assert desk.call(served, name="1234").steps == ["hello"]
    with capture_logs() as logs:
        result = desk.call(served, name="Llewellyn").result
    assert (result.reason, result.transfer) == ("no_audio", "200")
    assert "ivr-verify[tts]" in str(logs)
    assert "Llewellyn" not in str(logs)
