"""Finds the audio for everything that a plan can say, and reports what has none."""

from collections.abc import Iterator, Mapping

from engine.errors import InputError
from ivr.dialplan.built_in import BUILT_IN, DIGITS, texts_in
from ivr.dialplan.plan import Plan, ValidationIssue
from ivr.dialplan.speech import Part, Speech, built_in, spoken
from ivr.dialplan.step import Step
from ivr.dialplan.wording import PromptRenderer
from ivr.files.suggestions import suggestion
from ivr.files.yaml_files import Place


def replacement_mistakes(replaced: Mapping[str, Mapping[str, Speech]]) -> Iterator[ValidationIssue]:
    for language, own in replaced.items():
        for name, speech in own.items():
            place = ("prompts", language, name)
            if name not in (*BUILT_IN, *DIGITS):
                yield ValidationIssue(place, f"no built-in prompt is called {name!r}; {suggestion(name, BUILT_IN)}")
            elif any(
                part.prompt or part.digits or part.versions or (part.text and part.text.variables) for part in speech
            ):
                yield ValidationIssue(
                    place, "a replacement is fixed text or audio; put variables in a step's own `say`"
                )
            elif name in DIGITS and (len(speech) != 1 or (speech[0].written.isdigit() and not speech[0].audio)):
                yield ValidationIssue(place, "a digit is replaced by one recording or one word, as in {audio: 1.wav}")


def audio_mistakes(
    plan: Plan, replaced: Mapping[str, Mapping[str, Speech]], *, render: bool
) -> Iterator[ValidationIssue]:
    """A text with no audio only stops a plan from being served, unless the step depends on its being heard."""
    wording = plan.wording
    lacks: dict[tuple[Part, str], tuple[str | None, bool]] = {}

    def prepared(part: Part, language: str, place: Place, essential: bool) -> Iterator[ValidationIssue]:
        for resolved, spoken_in in wording.resolve(part, language):
            if (resolved, spoken_in) not in lacks:
                try:
                    lacks[resolved, spoken_in] = wording.prepare(resolved, spoken_in, render=render), False
                except InputError as error:
                    lacks[resolved, spoken_in] = f"missing audio: {error}; paths start at the plan's folder", True
            lack, fatal = lacks[resolved, spoken_in]
            own = part.prompt in replaced.get(language, {})
            where = ("prompts", language, str(part.prompt)) if own else place
            if lack is not None:
                fatal = fatal or essential
                yield ValidationIssue(
                    place=where,
                    message=lack if fatal else f"{lack}; until then the plan can be simulated but not served",
                    fatal=fatal,
                    unspoken=True,
                )

    for language, own in replaced.items():
        for name in own.keys() & {*BUILT_IN, *DIGITS}:
            yield from prepared(built_in(name)[0], language, (), essential=False)

    for name, node in plan.nodes.items():
        place = ("steps", name, node.kind)
        for language in node.language.possible:
            for optional in node.step.optional_prompts():
                wording.prepare_optional(optional, language, render=render)
            essential = [part for written in node.step.essential_speech() for part, _ in spoken(written, language)]
            english: dict[tuple[str, str], bool] = {}
            for inner, part, spoken_in in parts_of(node.step, language, wording):
                yield from prepared(part, spoken_in, (*place, *inner), part in essential)
                if part.prompt and not wording.is_translated(part.prompt, spoken_in):
                    english[spoken_in, part.prompt] = english.get((spoken_in, part.prompt)) or part in essential
            for spoken_in in sorted({code for code, _ in english}):
                names = sorted(name for code, name in english if code == spoken_in)
                cure = f"replace them under prompts.{spoken_in}"
                if texts_in(spoken_in):
                    cure += f", or give {spoken_in} a Piper voice under `voices` or a folder under `recordings`"
                fatal = any(english[spoken_in, name] for name in names)
                yield ValidationIssue(place, f"these prompts stay English: {', '.join(names)}; {cure}", fatal=fatal)


def parts_of(step: Step, language: str, wording: PromptRenderer) -> list[tuple[Place, Part, str]]:
    """All that a step must be able to say when the call is in `language`, each with the language that it is in."""
    parts = [(place, *own) for place, written in step.find(Part) for own in spoken(written, language)]
    names = {(name, language) for name in step.built_in_prompts()}
    for _, part, spoken_in in parts:
        if any(wording.reads_digits(own) for own, _ in wording.resolve(part, spoken_in)):
            names |= {(digit, spoken_in) for digit in DIGITS}
    return parts + [((), built_in(name)[0], spoken_in) for name, spoken_in in sorted(names)]
