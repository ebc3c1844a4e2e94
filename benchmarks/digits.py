"""How many right and wrong strings of digits are accepted, in English and by the speakers' own digits alone.

python -m benchmarks.digits EVAL_FOLDER/replayed [--synthetic]

The last columns count the words alone, as if the limits in `engine/asr/digit_verification.py` were multiplied by each
factor. `--synthetic` adds espeak-ng's voices in other languages, with answers in noise.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.tables import markdown
from engine import Engine, Policy
from engine.asr.lexicon import as_digits
from engine.asr.text_verification import check_text
from engine.evaluation.trials import cohort_of, enrol_all
from engine.verifier import decide_once, hear_recording
from ivr.files.lists import read_list
from ivr.files.trial_lists import trial_set_of
from tests.support.espeak import digit_takes, digits_in

FACTORS = (0.8, 0.9, 1, 1.1, 1.2)
VOICES = ("es+m3", "de+f2", "fr+m1", "ar+f3", "hi+m2", "ru+f4", "tr+m4", "cmn+f1")
rng = np.random.default_rng(0)


def changed(digits, count):
    wrong = list(digits)
    for place in rng.choice(len(digits), count, replace=False):
        wrong[place] = str((int(digits[place]) + rng.integers(1, 10)) % 10)
    return "".join(wrong)


def measure(name, engine, enrolment, answers, language):
    """Each answer is its speaker, its speech, its digits and some wrong strings."""
    takes = {speaker: [replace(take, language=language) for take in own] for speaker, own in enrolment.items()}
    voiceprints, policy = enrol_all(engine, takes), Policy(language=language)
    cohort, results = cohort_of(engine, voiceprints), defaultdict(list)
    for speaker, heard, digits, wrong in answers:
        if language != "en" and not any(take.text for take in takes[speaker]):
            continue
        slips = [changed(digits, max(round(len(digits) / 8), 1)) for _ in range(20 if len(digits) <= 8 else 2)]
        kind = "Eight, with one wrong" if len(digits) <= 8 else "Longer, with an eighth wrong"
        voiceprint = voiceprints[speaker]
        for label, texts in (("Right", [digits]), ("Wrong", wrong), (kind, slips)):
            for text in texts:
                misfit = check_text(heard, text, language, voiceprint.digits.get(language)).misfit
                session = misfit < 1 and engine.session(voiceprint, policy, cohort=cohort.without(speaker))
                accepted = bool(session) and decide_once(session, heard, text).decision == "accept"
                results[label].append([accepted, *(misfit < factor for factor in FACTORS)])
    for label, rows in results.items():
        yield [name, label, len(rows), *(f"{share:.1%}" for share in np.mean(rows, 0))]


def real(engine, folder):
    rows = read_list(folder / "trials.csv")
    enrolment = trial_set_of(read_list(folder / "enrol.csv"), []).enrolment
    wrong = defaultdict(list)
    for row in rows:
        wrong[row.clip] += [] if row.target else [as_digits(row.text)]
    right = (row for row in rows if row.target)
    answers = [(row.speaker, hear_recording(row.read_audio()), as_digits(row.text), wrong[row.clip]) for row in right]
    yield from measure("English", engine, enrolment, answers, "en")
    yield from measure("Own digits alone", engine, enrolment, answers, "xx")


def synthetic(engine):
    for name, group in (("Synthetic, fluent", 4), ("Synthetic, joined", 1)):
        answers = []
        for voice in VOICES * 4:
            digits = "".join(map(str, rng.integers(10, size=8)))
            heard = hear_recording(digits_in(voice, digits, group=group, snr_db=rng.uniform(10, 20)))
            answers.append((voice, heard, digits, [changed(digits, count) for count in (3, 8) * 4]))
        yield from measure(name, engine, {voice: digit_takes(voice, "xx", group) for voice in VOICES}, answers, "xx")


if __name__ == "__main__":
    engine = Engine.load()
    table = [*real(engine, Path(sys.argv[1])), *(synthetic(engine) if "--synthetic" in sys.argv else ())]
    print(markdown(["Check", "Strings", "Count", "Accepted", *(f"x {factor}" for factor in FACTORS)], table))
