"""Batches together with what the teacher makes of them."""

from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from engine.training.batches import NAMELESS, Batches
from engine.training.teacher import Teacher

_LEVELLED = 30
_SAMPLED_BATCHES = 30
_LAG = 49
"""Making a lesson costs half as much as learning it, so each is learnt twice, this many steps apart."""


@dataclass(frozen=True)
class DistillationBatch:
    """`Batch` as tensors, with the targets for the voice features and for the taught embedding."""

    bands: Tensor
    means: Tensor
    states: Tensor
    voices: Tensor
    faults: Tensor
    features: Tensor
    embeddings: Tensor


class Lessons:
    def __init__(self, batches: Batches, teacher: Teacher) -> None:
        self.batches, self._teacher = batches, teacher
        spreads, embeddings = [], []
        for step in range(_SAMPLED_BATCHES):
            features, embedded = teacher(torch.from_numpy(batches.draw(step).power[NAMELESS:]))
            spreads.append(features.flatten(0, 1).std(0))
            embeddings.append(embedded)
        spread, sample = torch.stack(spreads).mean(0), torch.cat(embeddings)
        self._spread, self._centre = spread + 0.3 * spread.mean(), sample.mean(0)
        # The strongest directions are mostly sex and pitch. Levelling them makes the network learn the others too.
        variances, axes = torch.linalg.eigh(sample.T.cov())
        self._levelling = (axes / variances.clamp(min=variances[-_LEVELLED]).sqrt())[:, -batches.recipe.taught_size :]

    def make(self, step: int) -> DistillationBatch:
        batch, share = self.batches.draw(step), self.batches.recipe.partner_share
        precision = torch.bfloat16 if self.batches.recipe.bfloat16 else torch.float32
        features, embeddings = self._teacher(torch.from_numpy(batch.power), precision)
        pairs = (features[:, ::2] + features[:, 1::2]) / 2  # its frames are of 10 ms, and ours of 20
        # What a crop shares with its partner is the voice. The teacher is trusted less where the line is poor.
        trusted = torch.nn.functional.normalize((embeddings[NAMELESS:] - self._centre) @ self._levelling)
        trusted *= torch.from_numpy(batch.clarity[NAMELESS:, None]).float()
        return DistillationBatch(
            bands=torch.from_numpy(batch.bands),
            means=torch.from_numpy(batch.means),
            states=torch.from_numpy(batch.states).long(),
            voices=torch.from_numpy(batch.voices[NAMELESS:]).long(),
            faults=torch.from_numpy(batch.faults[NAMELESS:]).float(),
            features=pairs / self._spread.to(precision),
            embeddings=(1 - share) * trusted + share * trusted[torch.arange(len(trusted)) ^ 1],
        )

    def for_steps(self, steps: range) -> Iterator[DistillationBatch]:
        """A step always has the same lesson, so a resumed run is the run that was stopped."""
        numbers = [step + _LAG * (step % 2) for step in steps]
        fresh = list(dict.fromkeys(numbers))
        # A forked worker shares the speech in memory. Any other would have to be sent a copy.
        loader = torch.utils.data.DataLoader(
            fresh, None, num_workers=1, collate_fn=self.make, prefetch_factor=32, multiprocessing_context="fork"
        )
        made = iter(loader)
        waiting: dict[int, DistillationBatch] = {}
        for number in numbers:
            yield waiting.pop(number) if number in waiting else waiting.setdefault(number, next(made))
