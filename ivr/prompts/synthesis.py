"""Text to telephone audio with Piper, which is an extra. It is only ever used ahead of a call."""

import json
import re
from importlib.util import find_spec
from pathlib import Path

import huggingface_hub
import numpy as np
import soxr

from engine.audio import FRAME_SAMPLES, RATE, Samples
from engine.errors import InputError

LEVEL_DBFS = -23
"""The level of the speech, leaving out its pauses. A louder prompt would echo over a quiet caller."""

_HUB_REPOSITORY = "rhasspy/piper-voices"
_HUB_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
_SENTENCE_GAP_S = 0.25
_EDGE_FRAMES = 2


def is_installed() -> bool:
    return find_spec("piper_tts") is not None


class Synthesiser:
    """One Piper voice: a name on the Hugging Face hub, such as `en_GB-cori-high`, or the path of an .onnx file."""

    def __init__(self, voice: str) -> None:
        import onnxruntime
        import piper_tts

        model, config = _voice_file(voice, ""), _voice_file(voice, ".json")
        # Piper's own loader takes every core, and a server reloads plans while it has calls.
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            settings = piper_tts.PiperConfig.from_dict(json.loads(config.read_bytes()))
            session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise InputError(f"{voice}: not a Piper voice, which is an .onnx file and its .onnx.json") from error
        self._voice = piper_tts.PiperVoice(session, settings)

    def say(self, text: str, slowness: float = 1.0, rate: int = RATE) -> Samples:
        """A new take each time: Piper draws its rhythm and intonation at random."""
        import piper_tts

        gap = np.zeros(int(_SENTENCE_GAP_S * rate), np.float32)
        parts = [gap]
        for sentence in self._voice.synthesize(text, piper_tts.SynthesisConfig(length_scale=slowness)):
            parts += [soxr.resample(sentence.audio_float_array, sentence.sample_rate, rate), gap]
        audio = np.concatenate(parts)
        size = FRAME_SAMPLES * rate // RATE
        frames = audio[: len(audio) - len(audio) % size].reshape(-1, size)
        powers = np.mean(frames**2, axis=1)
        if not powers.any():
            raise InputError(f"this voice cannot say {text[:60]!r}")
        audible = np.flatnonzero(powers > powers.max() / 10**4)
        gain = 32768 * 10 ** (LEVEL_DBFS / 20) / np.sqrt(powers[powers > powers.max() / 10**3].mean())
        kept = frames[max(audible[0] - _EDGE_FRAMES, 0) : audible[-1] + 1 + _EDGE_FRAMES].ravel()
        samples: Samples = np.clip(np.rint(kept * gain), -32768, 32767).astype(np.int16)
        return samples


def _voice_file(voice: str, ending: str) -> Path:
    if not (name := _HUB_NAME.fullmatch(voice)):
        return Path(voice + ending)
    locale, language, speaker, quality = name.groups()
    try:
        file = f"{language}/{locale}/{speaker}/{quality}/{voice}.onnx{ending}"
        return Path(huggingface_hub.hf_hub_download(_HUB_REPOSITORY, file))
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        raise InputError(f"cannot download the voice {voice}; check its name, or give the path of its .onnx") from error
