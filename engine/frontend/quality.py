"""What can be wrong with the sound of an answer, in a way that the caller can mend."""

from typing import Literal

Hint = Literal["quiet", "clipped", "noisy", "speakerphone", "compressed"]
