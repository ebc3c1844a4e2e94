"""The list of built-in prompts that a site takes to its voice artist."""

import re
from dataclasses import dataclass
from pathlib import Path

from engine.errors import InputError
from ivr.dialplan.audio_check import parts_of
from ivr.dialplan.built_in import texts_in
from ivr.dialplan.languages import LANGUAGE_CODE
from ivr.dialplan.loading import InvalidPlanError, check_plan, locate
from ivr.dialplan.recordings import file_for
from ivr.dialplan.speech import built_in
from ivr.prompts import Prompts


@dataclass(frozen=True, slots=True)
class Wanted:
    file: str
    text: str | None
    """It is None where neither we nor the plan have it in the language."""
    english: str


def to_record(language: str, path: Path | None = None) -> list[Wanted]:
    """Every built-in prompt, or those that the plan at `path` may say in the language and has no recording of."""
    if not re.fullmatch(LANGUAGE_CODE, language):
        raise InputError(f"{language[:40]!r} is no language code; write one such as es or fr-CA")
    texts = dict(texts_in(language))
    names = set(texts_in("en"))
    if path is not None:
        plan, findings = check_plan(locate(path), Prompts())
        if plan is None:
            raise InvalidPlanError(path, findings)
        names = set()
        for node in plan.nodes.values():
            for code in node.language.possible:
                parts = parts_of(node.step, code, plan.wording)
                names.update(part.prompt for _, part, spoken_in in parts if part.prompt and spoken_in == language)
                names.update(node.step.optional_prompts() if code == language else ())
        if not any(language in node.language.possible for node in plan.nodes.values()) and not names:
            raise InputError(f"{path}: no step of this plan speaks {language!r}")
        for name in list(names):
            parts_played = list(plan.wording.resolve(built_in(name)[0], language))
            if all(part.audio for part, _ in parts_played):
                names.remove(name)
            elif all(spoken_in == language for _, spoken_in in parts_played):
                texts[name] = " ".join(part.written for part, _ in parts_played)
    return [
        Wanted(file_for(name), texts.get(name), english) for name, english in texts_in("en").items() if name in names
    ]
