"""Train the network, resuming from its checkpoint."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from engine.asr.graphs import SILENCE
from engine.errors import InputError
from engine.frontend.network import DELAY
from engine.training.batches import NAMELESS, UNKNOWN
from engine.training.distillation import DistillationBatch, Lessons
from engine.training.layers import Layers
from engine.training.teacher import FEATURES, REACH

CHECKPOINT_STEPS = 100
_VOICE_SCALE, _PAIR_SCALE = 24, 12
_SILENCE_WEIGHT = 0.25


class _Muon(torch.optim.Optimizer):
    """Momentum made orthogonal by Newton-Schulz steps (Jordan et al., 2024), at the scale of Adam's updates.

    PyTorch's own always works in bfloat16, which the recipe may switch off.
    """

    def __init__(self, matrices: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(matrices, {"lr": 0.0, "weight_decay": weight_decay})

    def step(self) -> None:
        (group,) = self.param_groups
        for matrix in group["params"]:
            momentum = self.state[matrix].setdefault("momentum", torch.zeros_like(matrix)).lerp_(matrix.grad, 0.1)
            update = matrix.grad.lerp(momentum, 0.9)
            tall = len(update) > update.shape[1]
            update = (update.T if tall else update) / (update.norm() + 1e-12)
            for _ in range(4):
                gram = update @ update.T
                update = torch.addmm(
                    update, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), update, beta=3.4445
                )
            matrix.data.mul_(1 - group["lr"] * group["weight_decay"])
            matrix.data.add_(update.T if tall else update, alpha=-0.2 * group["lr"] * max(matrix.shape) ** 0.5)


def _voice_loss(embeddings: Tensor, labels: Tensor, voices: Tensor, sources: Tensor, margin: float) -> Tensor:
    """Additive-margin softmax over all voices (Wang et al., 2018), plus finding one's partner in the batch.

    Rivals come from the same corpus only. Otherwise the embedding learns to tell corpora apart, and on a new kind
    of line all callers look alike.
    """
    cosines = (embeddings @ voices.T / voices.norm(dim=1)).scatter_add(
        1, labels[:, None], torch.full((len(labels), 1), -margin)
    )
    strangers = sources[labels, None] != sources
    among_voices = nn.functional.cross_entropy((_VOICE_SCALE * cosines).masked_fill(strangers, -1e4), labels)
    pairs = (_PAIR_SCALE * embeddings @ embeddings.T).masked_fill(strangers[:, labels].fill_diagonal_(True), -1e4)
    return among_voices + nn.functional.cross_entropy(pairs, torch.arange(len(labels)) ^ 1)


def _losses(
    layers: Layers, outputs: Sequence[Tensor], lesson: DistillationBatch, voices: Tensor, sources: Tensor, margin: float
) -> dict[str, Tensor]:
    log_posteriors, voice, weights, *_ = outputs
    states = lesson.states[:, 1::2][:, :-DELAY]
    errors = (voice[:, REACH:, :FEATURES] - lesson.features).square().sum(2) / FEATURES
    care = torch.where(states[:, REACH - DELAY :] == SILENCE, _SILENCE_WEIGHT, 1.0)
    pooled = layers.pool(voice[NAMELESS:, DELAY:], weights[NAMELESS:, DELAY:])
    embeddings, labelled, faults = layers.project(pooled).split(layers.sizes, 1)
    return {
        "frame": (care * errors).sum() / care.sum(),
        "embedding": 1 - torch.cosine_similarity(embeddings, lesson.embeddings).mean(),
        "voice": _voice_loss(nn.functional.normalize(labelled), lesson.voices, voices, sources, margin),
        "phone": nn.functional.nll_loss(
            log_posteriors[:, DELAY:].flatten(0, 1), states.flatten(), ignore_index=UNKNOWN
        ),
        "line": nn.functional.binary_cross_entropy_with_logits(faults, lesson.faults),
    }


def train_network(lessons: Lessons, checkpoint: Path) -> Layers:
    batches, recipe = lessons.batches, lessons.batches.recipe
    torch.manual_seed(recipe.seed)
    sources = torch.from_numpy(batches.voice_sources)
    layers = Layers(recipe)
    voices = nn.Parameter(nn.functional.normalize(torch.randn(len(sources), recipe.labelled_size)))
    named = dict(layers.named_parameters())
    hidden = [name for name in named if name.endswith(("linear.weight", "voice.weight"))]
    muon = _Muon(map(named.get, hidden), recipe.weight_decay)
    rest = [weights for name, weights in named.items() if name not in hidden]
    adam = torch.optim.AdamW(rest, betas=(0.9, 0.99), weight_decay=recipe.weight_decay, fused=True)
    parts: dict[str, Any] = {"layers": layers, "muon": muon, "adam": adam}
    # A rare voice waits hundreds of steps for its turn. Adam would let its vector wander meanwhile, so these follow
    # plain descent: in long strides for a rare voice, which is stale, and short ones for a frequent one.
    waits = 2 / (recipe.batch * torch.from_numpy(batches.voice_shares).float()[:, None])
    voice_rates = recipe.voice_rate * waits.sqrt().clamp(max=30) * recipe.batch / _VOICE_SCALE
    done = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        if saved["recipe"] != asdict(recipe):
            raise InputError(f"{checkpoint} is of another recipe; use another folder or delete it")
        done, voices.data = saved["step"], saved["voices"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])
    totals = torch.zeros(())
    steps = range(done + 1, recipe.steps + 1)
    for step, lesson in zip(steps, lessons.for_steps(steps), strict=True):
        progress = step / recipe.steps
        pace = min(1.5 * (1 - progress), 1)
        with torch.autocast("cpu", enabled=recipe.bfloat16):
            outputs = layers(lesson.bands, lesson.means)
        named_losses = _losses(layers, outputs, lesson, voices, sources, recipe.margin * min(3 * progress, 1))
        losses = torch.stack([*named_losses.values()])
        voice_weight = recipe.voice_weight * recipe.difficulty(step) ** 2
        (
            losses @ torch.tensor([recipe.frame_weight, 1, voice_weight, recipe.phone_weight, recipe.line_weight])
        ).backward()
        for optimiser, rate in ((muon, recipe.learning_rate), (adam, recipe.learning_rate / 2)):
            optimiser.param_groups[0]["lr"] = rate * min(step / 40, 1) * (0.01 + pace)
            with torch.autocast("cpu", enabled=recipe.bfloat16):
                optimiser.step()
            optimiser.zero_grad()
        voices.data = nn.functional.normalize(
            voices.data - (0.3 + 0.7 * pace) * voice_rates * voices.grad / voice_weight
        )
        voices.grad = None
        totals = totals + losses.detach()
        if step % CHECKPOINT_STEPS == 0 or step == recipe.steps:
            means = (f"{name} {total / (step - done):.3f}" for name, total in zip(named_losses, totals, strict=True))
            print(f"step {step}: losses: {', '.join(means)}", flush=True)
            done, totals = step, torch.zeros(())
            state = {name: part.state_dict() for name, part in parts.items()}
            torch.save(
                state | {"recipe": asdict(recipe), "step": step, "voices": voices.data}, checkpoint.with_suffix(".new")
            )
            checkpoint.with_suffix(".new").replace(checkpoint)
    layers.eval()
    return layers
