"""The network in PyTorch: one causal trunk, with a head for phones and one for the voice."""

import torch
from torch import Tensor, nn

from engine.asr.graphs import SILENCE, STATES
from engine.frontend.features import BANDS, cosines
from engine.training.config import Recipe
from engine.training.teacher import FEATURES

LINE_FAULTS = 2
"""The pooled head also says whether the speech is from across a room, and whether it is heavily compressed."""


class Memory:
    """Hands each layer the frames that went before, and collects them for the next chunk."""

    def __init__(self, earlier: tuple[Tensor, ...]) -> None:
        self._earlier = earlier
        self.kept: list[Tensor] = []

    def extend(self, frames: Tensor, reach: int) -> Tensor:
        """`frames` is `[batch, time, channel]`."""
        if self._earlier:
            joined = torch.cat([self._earlier[len(self.kept)], frames], 1)
        else:
            joined = nn.functional.pad(frames, (0, 0, reach, 0))
        self.kept.append(joined[:, -reach:])
        return joined


class Temporal(nn.Module):
    """A causal layer on `[batch, time, channel]`, which sees each frame and those that are `lags` before it.

    As one matrix product it trains several times faster on a CPU than a convolution does. Where the shapes allow, the
    frame `skip` before is added to the output, which keeps the sum centred on the frame that the layer describes.
    """

    def __init__(self, inputs: int, outputs: int, lags: tuple[int, ...] = (), skip: int = 0) -> None:
        super().__init__()
        self.linear = nn.Linear((len(lags) + 1) * inputs, outputs, bias=False)
        self.norm = nn.BatchNorm1d(outputs)
        self.lags = lags
        self.skip = (0, *lags).index(skip) if inputs == outputs else None

    def forward(self, frames: Tensor, memory: Memory) -> Tensor:
        taps = [frames]
        if self.lags:
            reach = max(self.lags)
            joined = memory.extend(frames, reach)
            taps += [joined[:, reach - lag : -lag] for lag in self.lags]
        seen = torch.cat(taps, 2) if self.lags else frames
        if self.training:
            result = self.norm(self.linear(seen).flatten(0, 1)).unflatten(0, seen.shape[:2])
        else:  # with the norm folded in, for export
            scale = self.norm.weight / (self.norm.running_var + self.norm.eps).sqrt()
            result = seen @ (self.linear.weight.T * scale) + (self.norm.bias - self.norm.running_mean * scale)
        return result.relu() if self.skip is None else result.relu() + taps[self.skip]


def _run(layers: nn.ModuleList, frames: Tensor, memory: Memory) -> Tensor:
    for layer in layers:
        frames = layer(frames, memory)
    return frames


class Layers(nn.Module):
    """Every layer runs every 20 ms. The trunk sees 80 ms to each side of what it describes."""

    def __init__(self, recipe: Recipe) -> None:
        super().__init__()
        width, phone_width = recipe.width, recipe.phone_width
        smooth = torch.tensor(cosines(BANDS, recipe.mean_terms))
        self.register_buffer("detail", torch.eye(BANDS) - smooth @ smooth.T)
        self.first = Temporal(2 * BANDS, width, (1, 2))
        self.mean_detail = nn.Linear(BANDS, width, bias=False)
        nn.init.zeros_(self.mean_detail.weight)
        self.trunk = nn.ModuleList(
            [
                Temporal(width, width, (1,)),
                Temporal(width, width, (1,), skip=1),
                Temporal(width, width, (1,)),
                Temporal(width, width, (1, 2), skip=1),
            ]
        )
        self.phone = nn.ModuleList(
            [
                Temporal(width, phone_width),
                Temporal(phone_width, phone_width, (2, 4)),
                Temporal(phone_width, phone_width, (4, 8)),
            ]
        )
        self.states = nn.Linear(phone_width, STATES)
        self.voice = nn.Linear(width, FEATURES + recipe.free_features)
        self.attention = nn.Linear(width, 1)
        self.sizes = [recipe.taught_size, recipe.labelled_size, LINE_FAULTS]
        self.pooled_norm = nn.BatchNorm1d(2 * self.voice.out_features, eps=1e-3, affine=False)
        self.projection = nn.Linear(2 * self.voice.out_features, sum(self.sizes))

    def forward(self, bands: Tensor, means: Tensor, *earlier: Tensor) -> tuple[Tensor, ...]:
        """Log posteriors of the phone states, voice features and their weights by frame, then each layer's memory."""
        memory = Memory(earlier)
        frames = self.first(((bands - means) / 2).reshape(bands.shape[0], -1, 2 * BANDS), memory)
        frames = _run(self.trunk, frames + self.mean_detail(means[:, 1::2] @ self.detail / 4), memory)
        log_posteriors = self.states(_run(self.phone, frames, memory)).float().log_softmax(-1)
        weights = self.attention(frames).flatten(1).sigmoid() * (1 - log_posteriors[..., SILENCE].detach().exp())
        return log_posteriors, self.voice(frames).relu(), weights + 1e-5, *memory.kept

    def pool(self, voice: Tensor, weights: Tensor) -> Tensor:
        """Attentive statistics pooling (Okabe et al., 2018): the features' weighted mean and deviation."""
        shares = (weights / weights.sum(1, keepdim=True))[:, None].to(voice.dtype)
        mean, square = (shares @ voice)[:, 0].float(), (shares @ voice.square())[:, 0].float()
        return torch.cat([mean, (square - mean.square()).clamp(min=1e-4).sqrt()], 1)

    def project(self, pooled: Tensor) -> Tensor:
        """The taught embedding, the labelled one and the line's faults, side by side as `sizes` says."""
        return self.projection(self.pooled_norm(pooled))
