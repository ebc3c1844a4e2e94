"""Bring dialplans/prompts up to date with the built-in prompts and the shipped plans.

Needs the `tts` extra: python -m scripts.render_prompts
Only new sentences are rendered. To draw a sentence again, delete its file.
The ten digits are left to `scripts.render_digits`.
"""

from engine.asr.lexicon import DIGIT_NAMES
from ivr.dialplan import loading
from ivr.dialplan.built_in import BUILT_IN, DIGITS
from ivr.prompts import SHIPPED, SHIPPED_VOICE, Prompts, file_name, save_prompt, sentences
from scripts.good_takes import Studio

GENERAL = (
    "Welcome. Hello. Goodbye. Please hold. Please try again. Thank you for calling. Sorry, something went wrong.",
    "You are not verified. Your account is locked. Enter your PIN. Enter your PIN, then hash.",
    "Is that right? For yes, press one. For no, press two.",
    "Your account number is",
    "You entered",
)
"""So that a first plan of one's own needs no Piper either."""


def texts() -> list[str]:
    plans = [loading.check_plan(path, Prompts())[0] for path in sorted(loading.SHIPPED.glob("*.yaml"))]
    return [*DIGITS, *BUILT_IN.values(), *GENERAL, *(text for plan in plans if plan for _, text in plan.wording.texts)]


def render() -> None:
    wanted = {file_name(sentence): sentence for text in texts() for sentence in sentences(text)}
    for path in SHIPPED.glob("*.wav"):
        if path.name not in wanted:
            path.unlink()
    studio = Studio(SHIPPED_VOICE)
    for name, sentence in wanted.items():
        if sentence not in DIGIT_NAMES and not (SHIPPED / name).exists():
            # Piper would spell out a word in capitals.
            save_prompt(SHIPPED / name, studio.take(sentence.replace("PIN", "pin"), slowness=1.1, tries=4))


if __name__ == "__main__":
    render()
