"""Whether an enrolment can serve a policy at all."""

from typing import Literal

from engine.asr.languages import ENGLISH
from engine.policy import Policy
from engine.voices.voiceprint import Voiceprint

Lack = Literal["no_passphrase", "no_digits"]


def lack_of(voiceprint: Voiceprint, policy: Policy, *, passphrase: bool = False) -> Lack | None:
    """Why no answer could pass, if so. With `passphrase`, the speaker's own is to be said."""
    if passphrase and not voiceprint.has_passphrase:
        return "no_passphrase"
    return "no_digits" if policy.mode == "digits" and policy.language not in (ENGLISH, *voiceprint.digits) else None
