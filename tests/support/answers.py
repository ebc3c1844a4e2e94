"""Synthetic speakers, and answers given to a session as a call gives them."""

from dataclasses import replace
from functools import cache

import numpy as np

from engine import Engine, Take
from engine.listener import Pause, events_of, speech_of
from engine.voices.fusion import SEGMENT_COUNT
from ivr.demo.voices import ALICE, PASSPHRASES


@cache
def engine(system="default"):
    return Engine.load(system)


@cache
def takes_of(voice, count=None, *, sentences=False):
    recordings = voice.sentences("enrol") if sentences else voice.enrolment()
    return [Take(speech_of(said.samples), said.text) for said in recordings[:count]]


@cache
def voiceprint(voice, system="default"):
    return engine(system).enrol(takes_of(voice))


@cache
def passphrase_print(voice):
    takes = [Take(speech_of(take)) for take in voice.passphrases("enrol", PASSPHRASES[0])]
    return engine().enrol(takes, passphrase=True)


def made_up(count, like=None, share=0.0, segment_share=0.0):
    """Return random voiceprints that have `share` of their variance in common with `like`.

    Their enrolment segments have `segment_share` in common with the next voiceprint, as the segments of a site whose
    impostors score high do.
    """
    rng, template = np.random.default_rng(0), like or voiceprint(ALICE)

    def mix_rows(rows, fraction, other=None):
        other = rng.standard_normal(rows.shape) if other is None else other
        mixed = fraction**0.5 * rows + (1 - fraction) ** 0.5 * other / np.linalg.norm(other, axis=1, keepdims=True)
        return (mixed / np.linalg.norm(mixed, axis=1, keepdims=True)).astype(np.float32)

    names = [name for name in (*engine().fusion.scorers, "encoder") if name in template.models]
    vectors = [{name: mix_rows(template.models[name], share) for name in names} for _ in range(count)]
    voiceprints = {}
    for index, models in enumerate(vectors):
        neighbour = vectors[(index + 1) % count]
        segments = {
            name: mix_rows(neighbour[name], segment_share, mix_rows(rows.repeat(SEGMENT_COUNT, 0), 0.6))
            for name, rows in models.items()
        }
        sketch = np.hstack([0.8**0.5 * models["taught"], 0.2**0.5 * models["labelled"]])
        voiceprints[f"made up {index}"] = replace(
            template,
            models=template.models | models | {f"{name} in noise": models[name] for name in engine().fusion.scorers},
            sketch=(sketch * 127 / np.abs(sketch).max()).astype(np.int8).tobytes(),
            segments=template.segments | segments,
        )
    return voiceprints


def joined(*parts):
    return np.concatenate(parts).astype(np.int16)


def answer(session, samples, text=None, using=None):
    """Stops at an early verdict, as a call does."""
    using = using or engine()
    session.begin_answer(text)
    for event in events_of(samples):
        if isinstance(event, bytes):
            session.feed(event)
        elif isinstance(event, Pause):
            session.pause()
        using.advance([session])
        if session.verdict:
            return session.verdict
    session.end_answer()
    using.advance([session])
    return session.verdict
