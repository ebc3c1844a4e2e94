"""The figures of docs/accuracy.md on enrolments, learning, hints and the watch list.

python benchmarks/enrolment.py EVAL_DIRECTORY [ENCODER_FILE]
"""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from engine import Engine, Policy, Site, Take
from engine.audio import RATE, Samples
from engine.errors import EnrolmentError
from engine.evaluation.summary import decision_figures, score_figures
from engine.evaluation.trials import TrialSet, accepted, cohort_of, enrol_all, run_claims
from engine.listener import speech_of
from engine.training.augmentation import room, through_poor_codec
from engine.verifier import hear_recording
from engine.voices.claim_scorer import ClaimScorer
from engine.voices.gallery_scorer import GalleryScorer
from engine.voices.sketches import Sketches, direction_of, shipped_limits
from ivr.files.encoder_files import install_encoder
from ivr.files.lists import read_list
from ivr.files.trial_lists import read_speech

PAIRS = 100
TURNS_S = (2, 4)
EACH_S, ADDED_S = 12, 10


def share(found: Iterable[object]) -> str:
    outcomes = list(map(bool, found))
    return f"{sum(outcomes)} of {len(outcomes)}"


def is_refused(act: Callable[[], object]) -> bool:
    try:
        act()
    except EnrolmentError as error:
        return error.reason == "mixed_voices"
    return False


def in_turns(first: Samples, second: Samples, turn_s: int) -> Take:
    starts = range(0, EACH_S * RATE, turn_s * RATE)
    return Take(np.concatenate([speech[start:][: turn_s * RATE] for start in starts for speech in (first, second)]))


def two_voices(engine: Engine, name: str, trial_set: TrialSet) -> None:
    """The pairs are those of the set's impostor trials, and so are of one sex."""
    enrolment, callers, trials = trial_set.enrolment, trial_set.callers, trial_set.trials
    speech = {speaker: np.concatenate([take.speech for take in takes]) for speaker, takes in enrolment.items()}
    pairs = sorted({(trial.speaker, callers[trial.recording]) for trial in trials if not trial.target})
    pairs = [pairs[place] for place in np.random.default_rng(0).permutation(len(pairs))[:PAIRS]]
    for turn_s in TURNS_S:
        mixed = (in_turns(speech[first], speech[second], turn_s) for first, second in pairs)
        print(f"{name}: turns of {turn_s} s refused:", share(is_refused(partial(engine.enrol, [one])) for one in mixed))
    voiceprints = enrol_all(engine, enrolment)
    cohort = cohort_of(engine, voiceprints)
    own = {s: np.concatenate([t.read() for t in trials if t.target and t.speaker == s][:4]) for s in callers.values()}
    strangers = [(first, second, Take(speech[second][: ADDED_S * RATE])) for first, second in pairs]
    genuine = [(speaker, speaker, Take.of_recording(samples[: ADDED_S * RATE])) for speaker, samples in own.items()]
    for who, additions in (("a stranger's", strangers), ("the speaker's own", genuine)):
        for site, voices in (("their own site", cohort), ("a site of one", cohort.without(*voiceprints))):
            checks = (
                partial(engine.check_addition, voiceprints[speaker], [take], cohort=voices.without(speaker, caller))
                for speaker, caller, take in additions
            )
            print(f"{name}: {who} added take refused on {site}:", share(map(is_refused, checks)))


def learning(engine: Engine, folder: Path) -> None:
    """The cohort is all the readers of `other-day`, since these fifteen alone are too few for the cohort's bonus."""
    trial_set = read_speech(folder / "third-day")
    cohort = cohort_of(engine, enrol_all(engine, read_speech(folder / "other-day").enrolment))
    later = {row.speaker: [Take.of_recording(row.read_audio())] for row in read_list(folder / "third-day/learn.csv")}
    for when, learned in (("before", {}), ("after", later)):
        prints = {s: engine.enrol(t, check=False, learned=learned.get(s, ())) for s, t in trial_set.enrolment.items()}

        def claim_of(speaker: str, caller: str | None, prints=prints) -> ClaimScorer:
            return ClaimScorer(engine.fusion, prints[speaker], cohort.without(speaker, caller))

        evaluation = run_claims(trial_set, claim_of, Policy())
        print(f"third-day {when} learning:", score_figures(evaluation.trials), decision_figures(evaluation.calls))


def hints(answers: Sequence[Samples]) -> None:
    """The rooms and codecs are simulated as in training, on speech that it never had."""
    rng = np.random.default_rng(1)
    lines = {
        None: lambda samples: samples,
        "speakerphone": lambda samples: np.convolve(samples, room(rng, far=True)),
        "compressed": lambda samples: through_poor_codec(rng, samples.astype(np.float32)),
    }
    for fault, line in lines.items():
        played = (line(samples) for samples in answers)
        given = [hear_recording((one * (16000 / np.abs(one).max())).astype(np.int16)).hint for one in played]
        print(f"hints on a line that is {fault or 'good'}:", {hint: given.count(hint) for hint in set(given)})


def watch_list(engine: Engine, trial_set: TrialSet) -> None:
    """Every other speaker is on the list, and each genuine clip is one answer."""
    listed = dict(list(enrol_all(engine, trial_set.enrolment).items())[::2])
    search = GalleryScorer(engine.fusion, engine.gallery(listed))
    answers = ((trial.speaker, hear_recording(trial.read())) for trial in trial_set.trials if trial.target)
    matches = [(speaker, heard.speech_s and search.find_match(heard)) for speaker, heard in answers]
    print("watch list: hits:", share(match == speaker for speaker, match in matches if speaker in listed))
    print("watch list: false alarms:", share(match for speaker, match in matches if speaker not in listed))


def measure_two_sessions(engine: Engine, trial_set: TrialSet) -> None:
    """Enrol each reader from two sessions at once."""
    enrolments = []
    for speaker in trial_set.callers.values():
        answers = [trial.read() for trial in trial_set.trials if trial.target and trial.speaker == speaker]
        enrolments.append([*trial_set.enrolment[speaker], Take.of_recording(np.concatenate(answers[:4]))])
    print("two sessions of one reader refused:", share(is_refused(partial(engine.enrol, one)) for one in enrolments))


def measure_duplicate_accounts(engine: Engine, sets: Mapping[str, TrialSet]) -> None:
    """Give each reader more accounts from `sentences`: from the session of the answers, then of the enrolment."""
    trial_set, sentences = sets["other-day"], sets["sentences"]
    voiceprints, extra_accounts = enrol_all(engine, trial_set.enrolment), {}
    for speaker in trial_set.callers.values():
        answers = [speech_of(one.read()) for one in sentences.trials if one.target and one.speaker == speaker]
        sessions = (answers, [take.speech for take in sentences.enrolment[speaker]])
        parts = [part for clips in sessions if clips for part in np.array_split(np.concatenate(clips), 3)]
        extra_accounts[speaker] = enrol_all(engine, {f"{speaker}/{n}": [Take(one)] for n, one in enumerate(parts)})
    genuine = replace(trial_set, trials=[trial for trial in trial_set.trials if trial.target])
    for count in (0, 2, 6):

        def create_scorer(speaker: str, _: str | None, count: int = count) -> ClaimScorer:
            cohort = cohort_of(engine, voiceprints | dict(list(extra_accounts[speaker].items())[:count]))
            return ClaimScorer(engine.fusion, voiceprints[speaker], cohort.without(speaker))

        calls = run_claims(genuine, create_scorer, Policy()).calls
        print(f"other-day: calls accepted with {count} more accounts:", share(accepted(calls)))
    is_found = []
    for speaker, accounts in extra_accounts.items():
        others = [one.sketch for name, one in (accounts | voiceprints).items() if name != speaker]
        site = Sketches(others)
        similarity = site.likeness(direction_of(voiceprints[speaker].sketch))
        is_found.append(any(shipped_limits().matches(similarity, site.get_directions) < len(accounts)))
    print("other-day: searches that find another of seven accounts:", share(is_found))


def main(folder: Path, encoder_path: Path | None = None) -> None:
    with TemporaryDirectory() as scratch:
        encoder = install_encoder(str(encoder_path), Path(scratch)) if encoder_path else None
        engine = Engine.load(site=Site(system="default", encoder=encoder), folder=Path(scratch))
    sets = {name: read_speech(folder / name) for name in ("calls", "other-day", "sentences", "passphrase", "children")}
    for name, trial_set in sets.items():
        enrolments = (partial(engine.enrol, takes) for takes in trial_set.enrolment.values())
        print(f"{name}: true enrolments refused:", share(map(is_refused, enrolments)))
    measure_two_sessions(engine, sets["other-day"])
    measure_duplicate_accounts(engine, sets)
    for name in ("calls", "other-day"):
        two_voices(engine, name, sets[name])
    learning(engine, folder)
    hints([trial.read() for trial in read_speech(folder / "prompted").trials if trial.target])
    watch_list(engine, sets["calls"])


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
