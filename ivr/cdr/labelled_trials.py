"""The calls that analysts have marked, as trials to calibrate on."""

import random

from engine.asr.languages import ENGLISH
from engine.errors import InputError
from engine.evaluation.trials import Trial, TrialSet
from ivr.cdr.recordings import RecordingService

MOST_CALLS = 1000
"""Of each mark, the latest."""
_OTHER_ACCOUNTS = 30


def marked_trials(evidence: RecordingService) -> TrialSet:
    """Frauds are too few to set a threshold on, so each genuine call also claims other accounts, as an impostor."""
    enrolments, answers = evidence.marked(MOST_CALLS)
    if not answers:
        raise InputError(
            "no call is both marked and kept: set IVR_EVIDENCE_RETENTION_DAYS, and use `ivr evidence mark`"
        )
    accounts, trials = sorted(enrolments), []
    for clip, answer in enumerate(answers):
        others = [name for name in accounts if name != answer.speaker] if answer.genuine else []
        text = answer.take.text if answer.take.language == ENGLISH else None
        for name in (answer.speaker, *random.Random(answer.call_id).sample(others, min(len(others), _OTHER_ACCOUNTS))):
            target = answer.genuine and name == answer.speaker
            trials.append(Trial(name, answer.call_id, clip, answer.take.speech.copy, text, target))
    return TrialSet(enrolments, trials)
