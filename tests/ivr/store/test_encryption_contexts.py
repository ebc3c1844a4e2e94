"""Pins the strings that stored data depends on. A failure here means that released stores would not open."""

import hmac

from ivr.speakers import voice_blobs
from ivr.store import Store, site_state
from ivr.store import encryption_contexts as contexts
from ivr.store.encryption_contexts import DigestPurpose


def test_associated_data_is_unchanged():
    assert [
        contexts.SITE_SECRET,
        contexts.CALL_REGISTRATION,
        contexts.STATUS_LINK,
        contexts.format_voice_context("speakers", "007", "ab12", "speech"),
        contexts.format_recording_context("call-1", "key"),
        contexts.format_sketch_block_context("speakers", "ab", "default-0"),
        contexts.format_phone_numbers_context("call-1"),
    ] == [
        "the site's secret",
        "an order",
        "a call's link",
        "speakers/007/ab12/speech",
        "evidence/call-1/key",
        "sketches/speakers/ab/default-0",
        "numbers/call-1",
    ]


def test_digest_inputs_are_unchanged(tmp_path):
    store = Store(tmp_path / "data", None, tmp_path / "master.key")
    with store.database.read() as connection:
        secret = site_state.secret(site_state.state(connection), store.keys)
    store.database.close()
    assert list(DigestPurpose) == ["code", "order", "order key", "links", "numbers", "caller", "console"]
    assert store.digest(DigestPurpose.CONSOLE_SESSION_KEY) == hmac.digest(secret, b"('console',)", "sha256")
    expected = hmac.digest(secret, rb"('code', '\xe9', '12')", "sha256")
    assert store.digest(DigestPurpose.ENROLMENT_CODE, "é", "12") == expected
    assert hmac.digest(secret, b"revocations", "sha256")[:8].hex() in store.revocations.path.name


def test_slot_names_are_unchanged():
    assert [
        voice_blobs.SPEECH,
        voice_blobs.LEARNED,
        voice_blobs.VOICEPRINT,
        voice_blobs.LEARNED_VOICEPRINT,
        *voice_blobs.FINGERPRINTS,
    ] == [
        "speech",
        "learned",
        "voiceprint:",
        "learned-voiceprint:",
        "fingerprints:accepted",
        "fingerprints:other",
    ]
