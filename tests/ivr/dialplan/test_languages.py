"""One set of steps in several languages."""

import jsonschema
import pytest
import soundfile

from ivr.dialplan.built_in import texts_in
from ivr.dialplan.schema import plan_schema
from ivr.dialplan.to_record import to_record
from ivr.dialplan.translations import TRANSLATIONS
from tests.ivr.dialplan.test_check import as_an_editor_reads
from tests.ivr.dialplan.test_keys import pcm, played
from tests.support import signals

PLAN = """
    inputs: [wanted]
    language: "{wanted}"
    languages: [en, es]
    recordings: {es: es}
    steps:
      ask:
        menu:
          say: {en: Hello., es: {audio: hola.wav, text: Hola.}}
          tries: 2
        next: {1: spanish, else: end}
      spanish: {set: {wanted: es}, next: ask}
      end: hangup
"""


@pytest.fixture(autouse=True)
def recorded(desk):
    (desk.folder / "es").mkdir()
    for number, name in enumerate(["hola", "es/no_input", "es/no_input_again", "es/no_match", "es/no_match_again"]):
        soundfile.write(desk.folder / f"{name}.wav", signals.tone([400 + 100 * number], 0.3), 8000)


@pytest.mark.parametrize(("wanted", "first"), [("", "Hello."), ("es", "Hola."), ("ES_mx", "Hola."), ("xx", "Hello.")])
def test_the_variable_picks_the_language_and_the_first_stands_in(desk, wanted, first):
    assert desk.call(PLAN, wanted=wanted).prompts[0] == first


def test_a_menu_changes_the_language_of_the_plans_speech_and_of_ours(desk):
    assert desk.findings(PLAN) == []
    jsonschema.validate(as_an_editor_reads(desk.write(PLAN).read_text()), plan_schema())
    phone = desk.call(PLAN, lambda phone: phone.enter("1"))
    assert phone.prompts == ["Hello.", "Hola.", "No he recibido ninguna respuesta. Hola."]
    assert pcm(desk.prompts.file(desk.folder / "es/no_input.wav")) in played(desk, PLAN, wanted="es")


def test_a_lone_version_is_spoken_to_every_caller(desk):
    plan = PLAN.replace("{en: Hello., es: {audio: hola.wav, text: Hola.}}", "[{en: Hello.}, {es: {audio: hola.wav}}]")
    assert desk.findings(plan) == []
    assert desk.call(plan, wanted="es").prompts[0] == "Hello. hola.wav"


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("hola.wav", "adios.wav", "missing audio"),
        ("{audio: hola.wav, text: Hola.}", "Hola.", "no voice for 'Hola.'"),
        ("[en, es]", "[en, es, fr]", "no version in fr"),
        ("{en: Hello., es: {audio: hola.wav, text: Hola.}}", "Hello.", "the same in every language"),
        ("languages: [en, es]", "", "list what the variable can be"),
        ("{wanted: es}", "{wanted: sp}", "'sp' is not among `languages`"),
        ('"{wanted}"', '"{wantd}"', "did you mean 'wanted'"),
        ("recordings: {es: es}", "", "these prompts stay English"),
        ("{es: es}", "{es: nowhere}", "there is no folder"),
        ("recordings: {es: es}", "voices: {es: es_ES-davefx-medium}", "no audio for 'No he recibido"),
    ],
)
def test_each_language_is_checked(desk, right, wrong, message):
    assert message in "".join(desk.findings(PLAN.replace(right, wrong)))


@pytest.mark.parametrize("language", TRANSLATIONS)
def test_every_built_in_prompt_is_translated(language):
    assert texts_in(language).keys() == texts_in("en").keys()
    assert [wanted.text for wanted in to_record(f"{language}-XX")] == list(texts_in(language).values())


def test_the_list_to_record_has_what_the_plan_uses_and_lacks(desk):
    (desk.folder / "es/no_match.wav").unlink()
    assert [(wanted.file, wanted.text) for wanted in to_record("es", desk.write(PLAN))] == [
        ("no_match.wav", "Esa entrada no es válida.")
    ]
