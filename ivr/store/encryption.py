"""AES-256-GCM, and the file of master keys that wrap every other key."""

import base64
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from engine.errors import InputError
from ivr.store import filesystem
from ivr.store.errors import DataIntegrityError

KEY_BYTES = 32
_NONCE_BYTES = 12
_ID_BYTES = 4


def seal(key: bytes, plain: bytes, associated_data: str) -> bytes:
    """`associated_data` is authenticated, so a ciphertext that is moved to another row cannot be decrypted."""
    nonce = os.urandom(_NONCE_BYTES)
    return nonce + AESGCM(key).encrypt(nonce, plain, associated_data.encode())


def unseal(key: bytes, content: bytes, associated_data: str) -> bytes:
    try:
        return AESGCM(key).decrypt(content[:_NONCE_BYTES], content[_NONCE_BYTES:], associated_data.encode())
    except InvalidTag, ValueError:
        raise DataIntegrityError(f"stored data was altered or damaged: {associated_data}") from None


def master_id(wrapped: bytes) -> str:
    """Which master key wraps this."""
    return wrapped[:_ID_BYTES].hex()


class KeyFile:
    """One base64 key a line, the newest last. A key's id is the start of its SHA-256; text after `#` is a comment."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._keys: dict[str, bytes] = {}

    def create_if_missing(self) -> None:
        if self.path.exists():
            return
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A link appears whole and never replaces a file, so workers that start together end up with the same key.
        heading = b"# The master key of ivr-verify. Without it no enrolment can be read.\n"
        with _draft_of(self.path, heading) as draft, suppress(FileExistsError):
            os.link(draft, self.path)

    def add(self) -> str:
        """Add a new key, and return its id. The file is replaced whole, so a full disk leaves the old one."""
        path = self.path.resolve()
        # It is opened for writing so that a file that was made read-only stays as it is.
        with filesystem.locked(path.parent), path.open("r+b") as file:
            before, status = file.read(), path.stat()
            with _draft_of(path, before if before.endswith(b"\n") else before + b"\n") as draft:
                os.chown(draft, status.st_uid, status.st_gid)
                shutil.copymode(path, draft)
                draft.replace(path)
        return self.newest()

    def newest(self) -> str:
        self._read()
        return list(self._keys)[-1]

    def require(self, key_id: str) -> bytes:
        if key_id not in self._keys:
            self._read()  # Another process may have rotated.
        if key_id not in self._keys:
            raise InputError(
                f"{self.path} is the wrong master key for this store, which needs key {key_id}: "
                "set IVR_KEY_FILE to the right file"
            )
        return self._keys[key_id]

    def wrap(self, key_id: str, key: bytes, associated_data: str) -> bytes:
        return bytes.fromhex(key_id) + seal(self.require(key_id), key, associated_data)

    def unwrap(self, wrapped: bytes, associated_data: str) -> bytes:
        return unseal(self.require(master_id(wrapped)), wrapped[_ID_BYTES:], associated_data)

    def _read(self) -> None:
        try:
            lines = self.path.read_text(encoding="utf-8-sig").splitlines()
            keys = [base64.b64decode(text, validate=True) for line in lines if (text := line.split("#")[0].strip())]
        except FileNotFoundError:
            raise InputError(
                f"the master key {self.path} is missing, and the store cannot be read without it: "
                "put it back or set IVR_KEY_FILE (no new key was made)"
            ) from None
        except ValueError:
            keys = []
        if not keys or any(len(key) != KEY_BYTES for key in keys):
            raise InputError(f"{self.path} is not a master key file: each line must be {KEY_BYTES} bytes in base64")
        self._keys = {_id_of(key): key for key in keys}


def _id_of(key: bytes) -> str:
    return hashlib.sha256(key).digest()[:_ID_BYTES].hex()


@contextmanager
def _draft_of(path: Path, before: bytes) -> Iterator[Path]:
    """A file beside `path`, safely on disk, that has `before` and then a new key."""
    key = os.urandom(KEY_BYTES)
    try:
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".new-key-") as scratch:
            draft = Path(scratch, path.name)
            draft.touch(mode=0o600)
            draft.write_bytes(before + f"{base64.b64encode(key).decode()}  # key {_id_of(key)}\n".encode())
            filesystem.sync(draft)
            yield draft
    except OSError as error:
        raise InputError(f"{path}: a new key cannot be written, so nothing was changed: {error.strerror}") from None
    filesystem.sync(path.parent)
