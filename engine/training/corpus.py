"""The training speech: a folder with `list.csv` (speaker, session, audio, start, end, text) and `noise/`."""

import csv
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from engine.audio import RATE, Samples, read_audio


@dataclass(frozen=True, eq=False)
class CorpusClip:
    speaker: str
    session: str
    text: str
    samples: Samples

    @property
    def source(self) -> str:
        """The corpus, which each speaker's name begins with."""
        return self.speaker.partition("-")[0]


def read_corpus(folder: Path, work: Path) -> list[CorpusClip]:
    """Decoded audio is kept in `work` and mapped, so that runs start at once and share their memory."""
    with (folder / "list.csv").open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    files = {}
    for name in dict.fromkeys(row["audio"] for row in rows):
        decoded = (work / "audio" / name).with_suffix(".npy")
        if not decoded.exists():
            decoded.parent.mkdir(parents=True, exist_ok=True)
            np.save(decoded, read_audio(folder / name))
        files[name] = np.asarray(np.load(decoded, mmap_mode="r"))
    spans = [slice(round(float(row["start"]) * RATE), round(float(row["end"]) * RATE)) for row in rows]
    return [
        CorpusClip(row["speaker"], row["session"], row["text"], files[row["audio"]][span])
        for row, span in zip(rows, spans, strict=True)
    ]


def sessions_of(clips: Iterable[CorpusClip]) -> list[list[CorpusClip]]:
    """The clips of each speaker's each session."""
    sessions = defaultdict(list)
    for clip in clips:
        sessions[clip.speaker, clip.session].append(clip)
    return list(sessions.values())


def read_noises(folder: Path) -> list[Samples]:
    return [read_audio(path) for path in sorted((folder / "noise").iterdir())]
