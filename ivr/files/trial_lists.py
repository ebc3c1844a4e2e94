"""Labelled speech, from lists or a LibriSpeech folder, as the engine's trial sets."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from engine.asr.languages import ENGLISH
from engine.asr.lexicon import MAX_WORDS, as_digits, words_of
from engine.audio import RATE, Samples
from engine.errors import InputError
from engine.evaluation.trials import Trial, TrialSet
from engine.listener import speech_of
from engine.voices.voiceprint import Take
from ivr.files.lists import Clip, Row, read_list

_ENROLMENT_FILES, _TEST_FILES, _TEST_S = 3, 6, 3.0
_MOST_READERS = 60


def _text(row: Row) -> str | None:
    if row.text and not 0 < len(words_of(row.text)) <= MAX_WORDS:
        raise row.fault(f"text must have 1 to {MAX_WORDS} words, or be empty")
    return row.text


def trial_set_of(enrolment: Sequence[Row], trials: Sequence[Row], language: str = ENGLISH) -> TrialSet:
    for row in trials if language != ENGLISH else ():
        if row.text and not as_digits(row.text):
            raise row.fault(f"only digits can be checked in the language {language!r}; write the text in figures")
    takes = defaultdict(list)
    for row in enrolment:
        takes[row.speaker].append(Take(speech_of(row.read_audio()), _text(row), language=language))
    return TrialSet(
        takes,
        [Trial(row.speaker, row.cells["audio"], row.clip, row.read_audio, _text(row), row.target) for row in trials],
    )


def read_labelled(enrolment: Path, trials: Path) -> TrialSet:
    return trial_set_of(read_list(enrolment), read_list(trials, ("speaker", "audio", "label")))


def read_speech(folder: Path) -> TrialSet:
    """A folder with `enrol.csv` and `trials.csv`, either of those lists, or LibriSpeech's reader/chapter/*.flac."""
    if folder.suffix.lower() == ".csv":
        folder = folder.parent
    if (folder / "trials.csv").exists():
        return read_labelled(folder / "enrol.csv", folder / "trials.csv")
    readers: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(folder.rglob("*.flac")):
        readers[file.parent.parent.name].append(file)
    chosen = [(name, files) for name, files in readers.items() if len(files) > _ENROLMENT_FILES][:_MOST_READERS]
    if len(chosen) < 2:
        raise InputError(f"{folder}: expected enrol.csv and trials.csv, or LibriSpeech's reader/chapter/*.flac")
    takes = {name: [Take(speech_of(Clip(file).read())) for file in files[:_ENROLMENT_FILES]] for name, files in chosen}
    # The last files are of another chapter, and so of another day, wherever the reader has two.
    tests = [(name, file) for name, files in chosen for file in files[_ENROLMENT_FILES:][-_TEST_FILES:]]
    return TrialSet(
        takes,
        [
            Trial(claim, name, file, partial(_opening, file), None, claim == name)
            for name, file in tests
            for claim in takes
        ],
    )


def _opening(file: Path) -> Samples:
    return Clip(file).read()[: round(_TEST_S * RATE)]
