"""The real speech beside the checkout."""

import pytest

from tests.support.subprocesses import REPOSITORY

SHARED = REPOSITORY.parent / "shared"
EVAL = SHARED / "speech/eval"
needs_real_speech = pytest.mark.skipif(not EVAL.exists(), reason="the real speech in ../shared/speech is absent")
