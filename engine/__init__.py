"""Speaker verification on telephone speech: samples in, decisions out."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from engine.deciding.session import Session
    from engine.policy import Policy
    from engine.verifier import Engine
    from engine.voices.cohort import Cohort
    from engine.voices.site_config import Site
    from engine.voices.voiceprint import Gallery, Take, Voiceprint

__all__ = ["Cohort", "Engine", "Gallery", "Policy", "Session", "Site", "Take", "Voiceprint"]

# Unless told so before it is imported, onnxruntime reports on its use over the network.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

_HOMES = {
    "Cohort": "voices.cohort",
    "Engine": "verifier",
    "Policy": "policy",
    "Session": "deciding.session",
    "Site": "voices.site_config",
}


def __getattr__(name: str) -> object:
    """Import on first use, so that a command that needs no model does not wait for numba and onnxruntime."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module(f"engine.{_HOMES.get(name, 'voices.voiceprint')}"), name)
