"""Write a trained network as ONNX, with its pooling layer and phone priors as arrays."""

from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from engine.asr.graphs import STATES
from engine.frontend.features import BANDS
from engine.frontend.network import DELAY
from engine.training.batches import NAMELESS, UNKNOWN, Batches
from engine.training.layers import Layers
from engine.training.quantising import quantise

_LEVELLED = (100, 40)
"""How many of the strongest directions are levelled, in the taught embedding and in the labelled one."""
_QUANTISING_BATCHES = 12


def _levelling(embeddings: Tensor, strongest: int) -> Tensor:
    """Training leaves a few directions far stronger than the rest, and a cosine would heed little else."""
    variances, axes = torch.linalg.eigh(embeddings.T.cov())
    return axes / variances.clamp(min=variances[-min(strongest, len(variances))]).sqrt()


def _summary_arrays(layers: Layers, batches: Batches) -> dict[str, Tensor]:
    """The pooled head as one affine map, with each embedding centred and levelled, and the phone states' shares."""
    outputs, counts = [], torch.full((STATES,), 200.0)
    for step in range(batches.recipe.levelling_batches):
        batch = batches.draw(2 * step + 1)
        _, voice, weights, *_ = layers(torch.from_numpy(batch.bands), torch.from_numpy(batch.means))
        outputs.append(layers.project(layers.pool(voice[NAMELESS:, DELAY:], weights[NAMELESS:, DELAY:])))
        counts += torch.from_numpy(np.bincount(batch.states[batch.states != UNKNOWN], minlength=STATES))
    *embeddings, faults = torch.cat(outputs).split(layers.sizes, 1)
    levelling = torch.block_diag(*map(_levelling, embeddings, _LEVELLED, strict=True), torch.eye(faults.shape[1]))
    centre = torch.cat([*(one.mean(0) for one in embeddings), torch.zeros(faults.shape[1])])
    offset = layers.project(torch.zeros(1, layers.projection.in_features))
    projection = layers.project(torch.eye(layers.projection.in_features)) - offset
    return {
        "projection": (projection @ levelling).T.contiguous(),
        "offset": (offset[0] - centre) @ levelling,
        "sizes": torch.tensor(layers.sizes),
        "log_priors": (counts / counts.sum()).log(),
        "usual_sounds": torch.from_numpy(batches.usual_sounds).float(),
    }


def export_network(layers: Layers, batches: Batches, models: Path) -> None:
    bands = torch.zeros(2, 48, BANDS)
    with torch.no_grad():
        memory = layers(bands, bands)[3:]
        np.savez(models / "network.npz", **_summary_arrays(layers, batches))
    inputs = ["bands", "means", *(f"memory_{layer}" for layer in range(len(memory)))]
    outputs = ["log_posteriors", "voice", "weights", *(f"next_{name}" for name in inputs[2:])]
    axes = {name: {0: "batch"} for name in inputs + outputs}
    axes |= {name: {0: "batch", 1: "bands_time"} for name in inputs[:2]}
    axes |= {name: {0: "batch", 1: "time"} for name in outputs[:3]}
    target = models / "network.onnx"
    example = (bands, bands.clone(), *memory)
    torch.onnx.export(
        layers, example, target, input_names=inputs, output_names=outputs, dynamic_axes=axes, dynamo=False
    )
    model = onnx.load(target)
    onnx.helper.strip_doc_string(model)
    onnx.save(model, target)


def quantise_network(batches: Batches, models: Path) -> None:
    drawn = (batches.draw(batches.recipe.steps - step) for step in range(_QUANTISING_BATCHES))
    quantise(models / "network.onnx", ({"bands": batch.bands, "means": batch.means} for batch in drawn))
