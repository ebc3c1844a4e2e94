"""How many recordings of a passphrase's enrolment are known again, and how many new takes are mistaken for one.

python benchmarks/repeats.py EVAL_FOLDER/passphrase
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from io import BytesIO
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.signal
import soundfile

from engine.audio import RATE, Samples
from engine.verifier import hear_recording
from engine.voices.replay_detection import fingerprint, is_repeat
from ivr.files.lists import read_list

REVERBERATION_S = 0.3
_SHORT_PIECE, _SAME_WAVEFORM = RATE // 5, 0.995
_PIECE = round(0.4 * RATE)
_SAME_RECORDING = 18
"""How far the correlation's peak stands above its usual level. Two recordings of one word reach about 10."""


def _as_samples(sound: np.ndarray, like: Samples) -> Samples:
    return (sound * np.abs(like.astype(float)).max() / np.abs(sound).max()).astype(np.int16)


def in_room(samples: Samples, rng: np.random.Generator) -> Samples:
    """The echoes are together as strong as the direct sound."""
    length = round(REVERBERATION_S * RATE)
    response = rng.standard_normal(length) * 10 ** (-3 * np.arange(length) / length)
    response /= np.linalg.norm(response)
    response[0] = 1
    return _as_samples(scipy.signal.fftconvolve(samples.astype(float), response), samples)


def through_gsm(samples: Samples) -> Samples:
    encoded = BytesIO()
    soundfile.write(encoded, samples, RATE, "GSM610", format="WAV")
    encoded.seek(0)
    decoded: Samples = soundfile.read(encoded, dtype="int16")[0]
    return decoded


def faster(samples: Samples, percent: int = 3) -> Samples:
    return _as_samples(scipy.signal.resample_poly(samples.astype(float), 100, 100 + percent), samples)


def shares_a_word(take: Samples, others: Sequence[Samples]) -> bool:
    return _shares_waveform(take, others) or _shares_phases(take, others)


def _shares_waveform(take: Samples, others: Sequence[Samples]) -> bool:
    """Whether any loud fifth of a second has the very waveform of some part of the others."""
    whole = np.concatenate(others).astype(float)
    norms = np.sqrt(np.maximum(scipy.signal.fftconvolve(whole**2, np.ones(_SHORT_PIECE), "valid"), 1))
    pieces = take[: len(take) // _SHORT_PIECE * _SHORT_PIECE].reshape(-1, _SHORT_PIECE).astype(float)
    sizes = np.linalg.norm(pieces, axis=1)
    return any(
        np.abs(scipy.signal.correlate(whole, piece / size, "valid") / norms).max() > _SAME_WAVEFORM
        for piece, size in zip(pieces, sizes, strict=True)
        if size > sizes.max() / 10
    )


def _shares_phases(take: Samples, others: Sequence[Samples]) -> bool:
    """Whether a piece has the phases of some part of the others. Unlike the waveform, those survive another handset."""
    whole = np.concatenate(others).astype(np.float32)
    length = scipy.fft.next_fast_len(len(whole) + _PIECE)
    pieces = np.lib.stride_tricks.sliding_window_view(take, _PIECE)[:: _PIECE // 2] * np.hanning(_PIECE)
    cross = scipy.fft.rfft(whole, length) * scipy.fft.rfft(pieces.astype(np.float32), length).conj()
    hz = scipy.fft.rfftfreq(length, 1 / RATE)
    correlation = np.abs(scipy.fft.ifft(cross / (np.abs(cross) + 1e-9) * ((hz > 300) & (hz < 3300)), length))
    return bool((correlation.max(1) > _SAME_RECORDING * np.sqrt(np.square(correlation).mean(1))).any())


def _report(name: str, found: Sequence[bool]) -> None:
    print(f"{name}: {sum(found)} of {len(found)} ({sum(found) / max(len(found), 1):.1%})", flush=True)


def _fingerprint(samples: Samples) -> bytes:
    return fingerprint(hear_recording(samples))


def main(folder: Path) -> None:
    takes: dict[str, list[Samples]] = defaultdict(list)
    for row in read_list(folder / "enrol.csv"):
        takes[row.speaker].append(row.read_audio())
    known = {speaker: list(map(_fingerprint, own)) for speaker, own in takes.items()}
    rng = np.random.default_rng(1)
    replays: dict[str, Callable[[Samples], Samples]] = {
        "a room and GSM": lambda take: through_gsm(in_room(take, rng)),
        "3% faster": faster,
        "3% faster, a room and GSM": lambda take: through_gsm(in_room(faster(take), rng)),
    }
    for name, replay in replays.items():
        found = [is_repeat(_fingerprint(replay(take)), known[who]) for who, own in takes.items() for take in own]
        _report(f"refused, {name}", found)

    trials = [(row.speaker, row.read_audio()) for row in read_list(folder / "trials.csv") if row.target]
    new = {
        "trials": [(take, takes[who], known[who]) for who, take in trials],
        "enrolment takes against the other two": [
            (take, own[:n] + own[n + 1 :], known[who][:n] + known[who][n + 1 :])
            for who, own in takes.items()
            for n, take in enumerate(own)
        ],
    }
    for name, cases in new.items():
        repeats = np.array([is_repeat(_fingerprint(take), earlier) for take, _, earlier in cases])
        shared = np.array([shares_a_word(take, others) for take, others, _ in cases])
        _report(f"called repeats, {name}, sharing no word's recording", repeats[~shared].tolist())
        _report(f"called repeats, {name}, sharing one", repeats[shared].tolist())


if __name__ == "__main__":
    main(Path(sys.argv[1]))
