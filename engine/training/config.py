"""The choices that make the network. The defaults are those of the shipped one."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Recipe:
    steps: int = 22000
    batch: int = 36
    seed: int = 0
    learning_rate: float = 3e-3
    weight_decay: float = 0.03
    bfloat16: bool = True
    """Several times faster on a processor that has it, and many times slower on one that has not."""

    frame_weight: float = 10
    """The weight of following the teacher frame by frame, where following its embedding weighs 1."""
    partner_share: float = 0.5
    """How much of a crop's target is the teacher's embedding of another crop of the same voice."""
    voice_weight: float = 0.08
    phone_weight: float = 0.5
    line_weight: float = 0.1
    margin: float = 0.2
    voice_rate: float = 0.018

    width: int = 320
    phone_width: int = 128
    free_features: int = 96
    """Voice features beside those that follow the teacher's. Only the other losses shape them."""
    taught_size: int = 192
    labelled_size: int = 128
    levelling_batches: int = 150
    mean_terms: int = 4
    """The network is told the mean spectrum less this many cosine terms, which are mostly the handset's."""

    speeds: tuple[float, ...] = (5 / 6, 0.9, 1.0, 1.125, 1.25)
    """Each speed of a speaker counts as another voice in the same room. The fastest stands in for children."""
    speed_shares: tuple[float, ...] = (1, 2, 3, 2, 1.5)
    pitch_spread_percent: float = 4
    room_share: float = 0.2
    speakerphone_share: float = 0.1
    gsm_share: float = 0.12
    poor_codec_share: float = 0.06
    noisy_share: float = 0.3
    colour_db: float = 4
    several_sessions_weight: float = 2
    single_words_weight: float = 0.5

    def difficulty(self, step: int) -> float:
        """Scales the shares of poor lines and the weight of the voice loss, which both slow the early learning."""
        return min(0.35 + step / self.steps, 1)
