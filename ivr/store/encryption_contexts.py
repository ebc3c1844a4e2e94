"""Every string that is an input to encryption or key derivation.

Stored data depends on each byte of them. Some read like prose, but changing one makes existing stores unreadable.
"""

from enum import StrEnum


class DigestPurpose(StrEnum):
    """The first input of an HMAC under the site's secret, which separates the derived keys and digests."""

    ENROLMENT_CODE = "code"
    REGISTRATION_TOKEN = "order"
    REGISTRATION_KEY = "order key"
    STATUS_LINK_KEY = "links"
    PHONE_NUMBER_KEY = "numbers"
    CALLER_NUMBER = "caller"
    CONSOLE_SESSION_KEY = "console"


REVOCATIONS_FILE_ID = b"revocations"
"""The input of the HMAC that names the site's revocations file."""

# AES-GCM associated data, which binds a ciphertext to its location.
SITE_SECRET = "the site's secret"
CALL_REGISTRATION = "an order"
STATUS_LINK = "a call's link"


def format_voice_context(roster: str, name: str, voice_id: str, slot: str) -> str:
    return f"{roster}/{name}/{voice_id}/{slot}"


def format_recording_context(call_id: str, part: str) -> str:
    return f"evidence/{call_id}/{part}"


def format_sketch_block_context(roster: str, prefix: str, model_id: str) -> str:
    return f"sketches/{roster}/{prefix}/{model_id}"


def format_phone_numbers_context(call_id: str) -> str:
    return f"numbers/{call_id}"
