"""For papers.py: the experiments of Gauvain, Lamel and Prouts, on `sentences`."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
from sklearn.linear_model import LogisticRegression

from benchmarks.papers_trials import Findings, Places, Scores, Trials, rates, removed, rows_of, trials_of, without_text
from engine.asr.utterance import FRAME_S, Utterance
from engine.evaluation.metrics import error_curves
from engine.frontend.features import Floats
from engine.scorers.limsi import Limsi, baseline, limsi
from engine.scorers.pitch import pitch

SET = "`sentences`"
LEAST_S = 2.0
LEAST_REMOVED = 20
FOLLOWERS = 3
"""Every reader has at least one sentence more than this."""


def calls_of(trials: Trials) -> tuple[Places, Places, Trials]:
    """Each trial is followed in turn by the same voice's next few: the places of both, and their speech as one."""
    claims = defaultdict(list)
    for place, row in enumerate(rows_of("sentences", "trials")):
        claims[row.speaker, row.cells["audio"]].append(place)
    rolled = [(own, np.roll(own, -step)) for own in claims.values() for step in range(1, FOLLOWERS + 1)]
    firsts, seconds = map(np.concatenate, zip(*rolled, strict=True))
    pairs, clips = np.unique(trials.clips[np.column_stack([firsts, seconds])], axis=0, return_inverse=True)
    answers = [Utterance.joined([trials.answers[clip] for clip in pair]) for pair in pairs]
    return firsts, seconds, Trials(trials.enrolment, answers, trials.claims[firsts], clips, trials.targets[firsts])


def either(first: Scores, second: Scores) -> Scores:
    """Whoever fails the first trial has the second, at the same threshold. Impostors too."""
    return replace(first, values=np.maximum(first.values, second.values))


def fused(phones: list[Scores], pitches: list[Scores]) -> list[Scores]:
    """Each half of the speakers gets the weights that suit the first scores of the other half."""
    features = np.array([np.vstack([a.values, b.values]).T for a, b in zip(phones, pitches, strict=True)])
    values, targets = np.empty(features.shape[:2]), phones[0].targets
    for half in (phones[0].claims % 2 == 0, phones[0].claims % 2 == 1):
        fitted = LogisticRegression(class_weight="balanced").fit(features[0, ~half], targets[~half])
        phone_weight, pitch_weight = fitted.coef_[0]
        values[:, half] = features[:, half] @ [1, pitch_weight / phone_weight]
    return [replace(phones[0], values=row[None]) for row in values]


def opening(answer: Utterance, seconds: float) -> Utterance:
    """Heard no further than so much speech."""
    return Utterance(
        answer.frames, answer.speech & (answer.counted.cumsum() * FRAME_S <= seconds), answer.text, answer.aligned
    )


def equal_error_threshold(scores: Scores) -> float:
    thresholds, rejects, accepts = error_curves(scores.values[0], scores.targets)
    return float(thresholds[np.argmax(rejects >= accepts)])


def identified(trials: Trials, system: Limsi, models: Floats) -> str:
    """The percentage of sentences whose reader comes first: by short list, and by decoding all."""
    hits = []
    for clip, reader in zip(trials.clips[trials.targets], trials.claims[trials.targets], strict=True):
        observation = system.observe(trials.answers[clip])
        firsts = system.short_list(observation, models)[0][0], observation.lattice.decode(models).argmax()
        hits.append([first == reader for first in firsts])
    return " / ".join(f"{100 * share:.0f}%" for share in np.mean(hits, 0))


def run(findings: Findings) -> None:
    trials, system = trials_of("sentences"), limsi()
    models, (firsts, seconds, wholes) = trials.models(system), calls_of(trials)
    mixture, free = trials.scores(baseline()), trials.changed(without_text).scores(system, models)
    prompted, whole = trials.scores(system, models), wholes.scores(system, models)
    first = prompted[firsts]
    together, apart = either(first, whole), either(first, prompted[seconds])

    long = np.array([answer.speech_s >= LEAST_S for answer in trials.answers])[trials.clips]
    kept = long[firsts] & long[seconds]
    long_enough = together[kept]
    cut = [trials.changed(lambda answer, s=s: opening(answer, s)).scores(system, models) for s in (1, LEAST_S)]

    pitches = [one.scores(pitch()) for one in (trials, wholes)]
    first_fused, whole_fused = fused([first, whole], [pitches[0][firsts], pitches[1]])
    together_fused = either(first_fused, whole_fused)

    retried = np.mean(first.values[0, first.targets] < equal_error_threshold(together))
    refused = np.bincount(first.claims[first.targets & (first.values[0] < equal_error_threshold(first))])
    findings.tables["limsi"] = [
        ("System", "Paper", "Ours"),
        ("One 32-Gaussian mixture per speaker", "9.0", rates(mixture)),
        ("Phone models, text-independent", "7.3", rates(free)),
        ("Phone models, text-dependent", "5.1", rates(first)),
        ("... with two trials", "4.1", rates(together)),
        ("... and at least 2 s of speech", "2.9", f"{rates(long_enough)} (leaves out {1 - kept.mean():.0%} of calls)"),
        ("Two trials, the second judged alone", "13% fewer than one", rates(apart)),
        ("One trial, cut to 1 s / 2 s of speech", "", rates(*cut)),
        ("Pitch alone", "19.3", rates(pitches[0])),
        ("Text-dependent with pitch: one trial / two", "7% fewer / the same", rates(first_fused, together_fused)),
        ("Trials that a genuine caller needs", "1.1", f"{1 + retried:.2f}"),
        (
            "Errors due to five speakers (ours: false rejections)",
            "70%",
            f"{np.sort(refused)[-5:].sum() / refused.sum():.0%}",
        ),
        (f"Identified among {len(models)}: by short list / decoding all", "", identified(trials, system, models)),
    ]
    findings.effect("limsi", "32 Gaussians to phone models, text-independent", 19, SET, mixture, free)
    findings.effect("limsi", "32 Gaussians to phone models, text-dependent", 43, SET, mixture, first)
    findings.effect("limsi", "Text-independent to text-dependent", 30, SET, free, first)
    findings.effect("limsi", "Two trials, decided together", 21, SET, first, together)
    findings.effect("limsi", "Two trials, the second alone", 13, SET, first, apart)
    findings.effect("limsi", "Requiring 2 s of speech", 29, SET, together, long_enough)
    findings.effect("limsi", "2 s of speech in place of 1 s", 29, SET, *cut)
    findings.effect("limsi", "Adding pitch, one trial", 7, SET, first, first_fused)
    findings.targets["the phone models beat the 32-Gaussian baseline"] = first.rate() < mixture.rate()
    findings.targets[f"two trials remove {LEAST_REMOVED}% of errors"] = removed(first, together) >= LEAST_REMOVED
