"""The tutorial runs as written, and the reference keeps up with the language."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from ivr.demo.voices import ALICE, BOB
from ivr.dialplan.built_in import BUILT_IN
from ivr.dialplan.plan import CALL_VARIABLES, Heading
from ivr.dialplan.steps import STEPS
from ivr.simulation.scripts import Action, ScriptedCall
from tests.support.subprocesses import REPOSITORY

DOCS = REPOSITORY / "docs"
BLOCK = re.compile(r"(?:Save this as `(\S+)`:\n\n)?```(\w+)\n(.*?)```", re.DOTALL)


def on_free_ports(page):
    with ExitStack() as held:
        for port in set(re.findall(r"127\.0\.0\.1\W+(\d+)", page)):
            free = held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            page = re.sub(rf"\b{port}\b", str(free), page)
    return page


def test_the_tutorial_goes_from_an_empty_folder_to_a_verified_call_and_its_webhook(tmp_path):
    script, shown = [], []
    for name, language, text in BLOCK.findall(on_free_ports((DOCS / "tutorial.md").read_text())):
        if name:
            script.append(f"cat > {name} <<'END'\n{text}END\n")
        elif language == "sh":
            # Only the first command is meant to fail.
            script.append(text + "set -e\n")
        else:
            shown.append(text)
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with (tmp_path / "printed").open("w") as out:
        shell = subprocess.Popen(
            ["bash", "-c", "".join(script)], cwd=tmp_path, env=env, stdout=out, stderr=out, start_new_session=True
        )
        try:
            shell.wait(200)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    printed = (tmp_path / "printed").read_text()
    assert shell.returncode == 0, printed
    assert len(shown) == 4
    assert [text for text in shown if text not in printed] == [], printed


@pytest.mark.parametrize(("voice", "decision", "target"), [(ALICE, "accept", "service"), (BOB, "reject", "agents")])
def test_the_references_first_plan_runs_without_piper(desk, voice, decision, target):
    plan = BLOCK.search((DOCS / "dialplan.md").read_text())[3]
    account = desk.account()

    async def script(phone):
        await phone.enter(f"{account}#")
        await phone.answer(lambda words: voice.digits(words or "0"))

    assert desk.findings(plan) == []
    result = desk.call(plan, script).result
    assert (result.speaker, result.decision, result.transfer) == (account, decision, f"sip:{target}@pbx.example")


def test_the_reference_names_every_step_setting_outcome_and_prompt():
    in_code = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", (DOCS / "dialplan.md").read_text()))))
    names = {*STEPS, *BUILT_IN, *CALL_VARIABLES}
    for model in (Heading, ScriptedCall, Action, *STEPS.values()):
        names |= {*model.model_fields, *getattr(model, "outcomes", ()), *getattr(model, "optional_outcomes", ())}
    assert {name for name in names - in_code if len(name) > 1} == set()
