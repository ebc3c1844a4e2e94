"""What may name a speaker or a watched voice."""

from engine.errors import InputError

MAX_NAME_LENGTH = 128


def check_name(name: str) -> None:
    """Any printable text that can be one step of a URL's path. It is compared exactly: `007` is not `7`."""
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise InputError(f"a speaker's id has 1 to {MAX_NAME_LENGTH} characters, not {len(name)}")
    if not name.isprintable() or "/" in name or name != name.strip() or name in (".", ".."):
        raise InputError(f"{name!r} cannot be a speaker's id: it must be printable, with no / and no space at its ends")
