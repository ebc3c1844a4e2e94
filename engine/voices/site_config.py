"""What a site chooses beyond the shipped engine: a pretrained encoder, and a calibration on its own calls."""

import json
from dataclasses import asdict, dataclass

from engine.scorers.encoder_file import EncoderFile
from engine.voices.calibration import Thresholds

ENCODER_SHARE = 0.5
"""An encoder that tells voices apart as well as the built-in scorers do weighs as much as all of them."""


@dataclass(frozen=True, kw_only=True)
class CalibrationOverride:
    """Replaces these fields of the shipped calibration. It says nothing of another model, and is not used with one."""

    model_id: str
    scale: float
    offset: float
    thresholds: Thresholds


@dataclass(frozen=True, kw_only=True)
class Site:
    system: str
    encoder: EncoderFile | None = None
    encoder_share: float = ENCODER_SHARE
    refit: CalibrationOverride | None = None

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Site:
        """Version 0.1.0 stored no share, and in place of a refit a calibration that holds only for its own model."""
        site = json.loads(text)
        encoder, refit = site["encoder"], site.get("refit")
        return cls(
            system=site["system"],
            encoder=encoder and EncoderFile(encoder["name"], encoder["sha256"]),
            encoder_share=site.get("encoder_share", ENCODER_SHARE),
            refit=refit and CalibrationOverride(**refit),
        )
