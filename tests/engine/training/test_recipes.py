"""The recipes, run small on the synthetic voices."""

import numpy as np
import pytest

from engine.asr.graphs import SILENCE
from engine.asr.utterance_stream import hear
from engine.frontend.features import CausalMean, log_mel, spectra
from engine.frontend.network import DELAY, StreamingNetwork
from engine.training.batches import NAMELESS, UNKNOWN, Batches
from engine.training.config import Recipe
from engine.training.corpus import CorpusClip
from ivr.demo.voices import ALICE, BOB
from tests.support import signals

SMALL = Recipe(
    steps=4, batch=12, width=16, phone_width=8, free_features=4, taught_size=8, labelled_size=4, levelling_batches=4
)


@pytest.fixture(scope="module")
def batches():
    clips = [
        CorpusClip(f"librispeech-{voice.name}", str(place % 2), "one " * 8, said.samples)
        for voice in (ALICE, BOB)
        for place, said in enumerate(voice.enrolment() * 8)
    ]
    states = {said.samples.size: None for voice in (ALICE, BOB) for said in voice.enrolment()}
    for clip in clips:
        if states[clip.samples.size] is None:
            states[clip.samples.size] = hear(clip.samples).states.repeat(2)[: len(spectra(clip.samples))]
    aligned = [np.array([own := states[clip.samples.size], np.arange(len(own)) * 8 // len(own)]) for clip in clips]
    return Batches(SMALL, clips, aligned, [signals.road_noise(10)])


def test_a_step_always_draws_the_same_pairs_of_voices(batches):
    first, again = batches.draw(7), batches.draw(7)
    assert np.array_equal(first.bands, again.bands)
    assert not np.array_equal(first.bands, batches.draw(8).bands)
    assert np.isfinite(first.bands).all()
    assert (first.voices[:NAMELESS] == UNKNOWN).all()
    assert np.array_equal(first.voices[NAMELESS::2], first.voices[NAMELESS + 1 :: 2])
    assert 0 < np.mean(first.states == SILENCE) < 1


@pytest.mark.filterwarnings("ignore")
def test_a_stopped_run_resumes_to_the_same_network_and_streams_as_it_was_trained(batches, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", reason="only training needs PyTorch")
    from engine.training import export, network
    from engine.training.distillation import Lessons
    from engine.training.teacher import FEATURES, Teacher

    shapes = [(8, 5 * 80), (8, 3 * 8), (8, 3 * 8), (8, 8), (FEATURES, 8), (64, 2 * FEATURES), (64, 64)]
    lessons = Lessons(batches, Teacher([(torch.randn(shape) / 3, torch.zeros(shape[0])) for shape in shapes]))
    whole = network.train_network(lessons, tmp_path / "whole.pt")
    monkeypatch.setattr(network, "CHECKPOINT_STEPS", 2)
    with monkeypatch.context() as stopping:
        stopping.setattr(batches, "draw", lambda step: Batches.draw(batches, step) if step in (2, 50) else 1 / 0)
        with pytest.raises(ZeroDivisionError):
            network.train_network(lessons, tmp_path / "stopped.pt")
    resumed = network.train_network(lessons, tmp_path / "stopped.pt")
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict())

    export.export_network(whole, batches, tmp_path)
    exported, samples = StreamingNetwork(tmp_path), ALICE.digits("48207156")[: 160 * 120 + 120]
    stream = exported.stream()
    for chunk in np.array_split(samples, 7):
        exported.advance(stream, chunk)
    bands = log_mel(spectra(samples))
    with torch.no_grad():
        _, voice, weights, *_ = whole(torch.tensor(bands)[None], torch.tensor(CausalMean().follow(bands))[None])
        pooled = whole.pool(voice[:, DELAY:], weights[:, DELAY:])
        faults = whole.project(pooled)[0, -2:].numpy()
    frames = stream.frames()
    assert frames.voice == pytest.approx(voice[0, DELAY:].numpy(), abs=1e-3)
    assert exported.summarise(frames.voice, frames.weights).faults == pytest.approx(faults, abs=1e-3)
