"""For papers.py: the experiments of Woo's thesis. Other surroundings and another microphone are simulated."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from benchmarks.papers_trials import (
    SPEECH,
    Findings,
    Line,
    Scores,
    Trials,
    answers_of,
    by_set,
    enrolment_of,
    heard,
    rates,
    trials_of,
    without_text,
)
from engine.asr.text_verification import passphrase_misfit, template_of
from engine.asr.utterance import Utterance
from engine.audio import Samples, read_audio
from engine.frontend.features import BIN_HZ, Floats
from engine.multistyle import Style, at_power, filtered
from engine.scorers.loading import scorer
from engine.scorers.woo import CEPSTRA_CHOICES, woo
from ivr.files.lists import read_list

SETS = ("passphrase", "calls", "calls-shifted")
TAUS = (0, 1, 2, 5, 10, 20, 50, np.inf)
SURROUNDINGS = ("doing_the_dishes", "exercise_bike", "running_tap")
SNR_DB = 10
_EARPIECE_DB = np.interp(BIN_HZ, [0, 300, 600, 1200, 2000, 2600, 3200, 4000], [-45, -20, -4, 0, 8, 0, -20, -45])
PHRASE = ("yes", "no", "up", "down")
IMPOSTORS = 60


def _as_samples(sound: Floats) -> Samples:
    return sound.clip(-32768, 32767).astype(np.int16)


def in_noise(name: str) -> Line:
    noise, rng = read_audio(SPEECH / "train" / "noise" / f"{name}.opus").astype(np.float32), np.random.default_rng(0)

    def line(samples: Samples) -> Samples:
        stretch = noise.take(rng.integers(len(noise)) + np.arange(len(samples)), mode="wrap")
        return _as_samples(samples + at_power(stretch, samples.astype(np.float32), SNR_DB))

    return line


def earpiece(samples: Samples) -> Samples:
    """A cheap microphone: narrow, resonant, saturating, and with hiss 30 dB down."""
    sound = samples.astype(np.float32)
    narrow = filtered(sound, 10 ** (_EARPIECE_DB / 20))
    saturated = np.tanh(narrow / (3 * narrow.std() + 1))
    hiss = np.random.default_rng(len(samples)).standard_normal(len(samples), np.float32)
    return _as_samples(at_power(saturated + at_power(hiss, saturated, 30), sound))


def enrolled_on(lines: Sequence[Line]) -> list[list[Utterance]]:
    """The enrolment of `calls`, in equal parts, one on each line."""
    return enrolment_of(
        "calls",
        lambda row: [
            heard(line(part)) for line, part in zip(lines, np.array_split(row.read_audio(), len(lines)), strict=True)
        ],
    )


def sweeps(findings: Findings) -> None:
    sets = {name: trials_of(name) for name in SETS}
    taus = {tau: by_set(sets, woo(tau=tau)) for tau in TAUS}
    kinds = {kind: by_set(sets, woo({kind: 1})) for kind in ("frames", "segments", "landmarks")}
    cepstra = {count: by_set(sets, woo(cepstra=count)) for count in CEPSTRA_CHOICES}
    final = taus[5]
    norms = [by_set(sets, scorer(name)) for name in ("woo_znorm", "woo_hnorm", "woo_tnorm")]
    rows = [
        ("`tau` 0 / 5 / infinite", "51.56 / 10.42 / 10.94", [taus[0], final, taus[np.inf]]),
        ("`tau` 1 / 2 / 10 / 20 / 50", "", [taus[tau] for tau in (1, 2, 10, 20, 50)]),
        (
            "Frames / segments / landmarks / 0.6 segments + 0.4 landmarks",
            "27.08 / 11.46 / 10.42 / 9.38",
            [*kinds.values(), final],
        ),
        ("14 / 20 / 24 / 26 cepstra", "10.42 / 8.85 / 9.38 / 10.94", [*cepstra.values()]),
        ("Plain / Z-norm / H-norm / T-norm", "", [final, *norms]),
    ]
    findings.tables["woo"] = [
        ("Experiment", "Paper", *(f"`{name}`" for name in SETS)),
        *((title, paper, *(rates(*(one[name] for one in row)) for name in SETS)) for title, paper, row in rows),
    ]
    for change, paper, before, after in (
        ("`tau` 0 to 5", 80, taus[0], final),
        ("`tau` infinite to 5", 5, taus[np.inf], final),
        ("Frames to segments", 58, kinds["frames"], kinds["segments"]),
        ("Segments to landmarks", 9, kinds["segments"], kinds["landmarks"]),
        ("Landmarks to both fused", 10, kinds["landmarks"], final),
        ("14 to 20 cepstra", 15, cepstra[14], cepstra[20]),
        ("20 to 26 cepstra", -24, cepstra[20], cepstra[26]),
    ):
        for name in ("passphrase", "calls-shifted"):
            findings.effect("woo", change, paper, f"`{name}`", before[name], after[name])


def surroundings(findings: Findings) -> Iterator[Sequence[str]]:
    calls, system, styled = trials_of("calls"), scorer("woo"), scorer("woo_multistyle")
    lines = [in_noise(name) for name in SURROUNDINGS]
    tests = [replace(calls, answers=answers_of("calls", line)) for line in lines]

    def tested(enrolment: Sequence[Sequence[Utterance]], by=system) -> list[Scores]:
        models = replace(calls, enrolment=enrolment).models(by)
        return [test.scores(by, models) for test in tests]

    grid = [tested(enrolled_on([line])) for line in lines]
    same = [row[place] for place, row in enumerate(grid)]
    different = [scores for row in grid for scores in row if scores not in same]
    quiet, several, made = tested(calls.enrolment), tested(enrolled_on(lines)), tested(calls.enrolment, styled)
    yield "Same surroundings", "12.7 to 14.8", rates(*same)
    yield "Different surroundings", "up to 30", rates(*different)
    yield "Multistyle enrolment, tested in three surroundings", "7.77 / 10.01 / 12.92", rates(*several)
    yield "Enrolled in quiet, tested in the three", "", rates(*quiet)
    yield "... multistyle made from that one recording", "proposed", rates(*made)
    findings.effect(
        "woo",
        "Same to different surroundings (paper: its worst)",
        -118,
        "`calls`",
        Scores.over(same),
        Scores.over(different),
    )
    findings.effect(
        "woo", "One surrounding, the same, to multistyle", 26, "`calls`", Scores.over(same), Scores.over(several)
    )
    findings.effect(
        "woo",
        "One surrounding, another, to multistyle (paper: its worst)",
        66,
        "`calls`",
        Scores.over(different),
        Scores.over(several),
    )


def microphones(findings: Findings) -> Iterator[Sequence[str]]:
    calls = trials_of("calls")
    there = replace(calls, answers=answers_of("calls", earpiece))
    back = replace(calls, enrolment=enrolled_on([earpiece]))
    same = [trials.scores(scorer("woo")) for trials in (calls, replace(there, enrolment=back.enrolment))]
    names = ("woo", "woo_hnorm", "woo_znorm")
    forward, backward = ([trials.scores(scorer(name)) for name in names] for trials in (there, back))
    yield "Same microphone: the caller's own / the earpiece", "about 11", rates(*same)
    yield "Different microphone: plain / H-norm / Z-norm", "21.11 / 14.86 / 15.32", rates(*forward)
    yield "... the other way round", "18.33 / 17.22 / 15.42", rates(*backward)
    plain, by_type, by_cohort = map(Scores.over, zip(forward, backward, strict=True))
    findings.effect("woo", "Same to different microphone", -79, "`calls`", Scores.over(same), plain)
    findings.effect("woo", "H-norm, different microphone", 19, "`calls`", plain, by_type)
    findings.effect("woo", "Z-norm, different microphone", 22, "`calls`", plain, by_cohort)


def impostors() -> Iterator[tuple[Utterance, Utterance]]:
    """The passphrase, and four other words, from each of some speakers of the set's corpus, on one noisy line each."""
    said: dict[str, dict] = defaultdict(dict)
    for row in read_list(SPEECH / "train" / "list.csv"):
        if row.speaker.startswith("commands"):
            said[row.speaker][row.text] = row
    able = (words for words in said.values() if set(PHRASE) <= set(words) and len(words) >= 2 * len(PHRASE))
    for seed, words in enumerate(islice(able, IMPOSTORS)):
        guess = [word for word in words if word not in PHRASE][: len(PHRASE)]
        spoken = (
            np.concatenate([words[word].read_audio() for word in text], dtype=np.float32) for text in (PHRASE, guess)
        )
        knowing, guessing = (
            heard(_as_samples(Style(15).played(sound, np.random.default_rng(seed)))) for sound in spoken
        )
        yield knowing, guessing


def secret_phrase(findings: Findings) -> Iterator[Sequence[str]]:
    """As in a call, the engine is given no text: it knows the phrase only from the takes."""
    prompted, system = trials_of("passphrase"), scorer("woo")
    free = replace(prompted.changed(without_text), enrolment=[[*map(without_text, own)] for own in prompted.enrolment])
    genuine, speakers = [free.answers[clip] for clip in free.clips[free.targets]], len(free.enrolment)
    claims = np.append(free.claims[free.targets], np.tile(np.arange(speakers), IMPOSTORS))
    clips = np.append(np.arange(len(genuine)), len(genuine) + np.arange(IMPOSTORS).repeat(speakers))
    knowing, guessing = (
        Trials(free.enrolment, [*genuine, *answers], claims, clips, clips < len(genuine))
        for answers in zip(*impostors(), strict=True)
    )
    knows, guesses = knowing.scores(system), guessing.scores(system)
    templates = [[template_of(take) for take in takes] for takes in free.enrolment]
    fits = [
        any(passphrase_misfit(guessing.answers[clip], template) < 1 for template in templates[claim])
        for claim, clip in zip(claims, clips, strict=True)
    ]
    refused = guessing.scored(np.where(fits, guesses.values[0], -np.inf))
    wrongly = 1 - np.mean(fits, where=guessing.targets), np.mean(fits, where=~guessing.targets)
    yield (
        "Impostor knows the phrase / does not / wrong phrase refused",
        "11.11 / 4.1 / 1.25",
        rates(knows, guesses, refused),
    )
    yield "... right phrases refused / wrong ones passed", "", " / ".join(f"{share:.1%}" for share in wrongly)
    yield (
        "Phones recognised freely / aligned to the passphrase",
        "proposed",
        rates(free.scores(system), prompted.scores(system)),
    )
    findings.effect("woo", "The impostor does not know the phrase", 63, "`passphrase`", knows, guesses)
    findings.effect("woo", "A wrong phrase is refused outright", 70, "`passphrase`", guesses, refused)


def run(findings: Findings) -> None:
    sweeps(findings)
    rows = [*surroundings(findings), *microphones(findings), *secret_phrase(findings)]
    findings.tables["conditions"] = [("Experiment", "Paper", "Ours"), *rows]
