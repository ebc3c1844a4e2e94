"""The text of a file that a user wrote."""

from pathlib import Path

from engine.errors import InputError


class InputFileError(InputError):
    """A fault in a user's file, shown as `FILE:LINE: message`."""

    def __init__(self, path: Path, line: int | None, message: str) -> None:
        super().__init__(f"{path}:{line}: {message}" if line else f"{path}: {message}")
        self.path, self.line, self.message = path, line, message


def read_text(path: Path, max_bytes: int) -> str:
    """Read a file as text, with every kind of line end turned into a newline."""
    try:
        if not path.is_file():
            raise InputFileError(path, None, "not a file" if path.exists() else "no such file")
        if path.stat().st_size > max_bytes:
            raise InputFileError(path, None, f"larger than the limit of {max_bytes / 2**20:g} MB")
        text = path.read_text("utf-8-sig")
    except OSError as error:
        raise InputFileError(path, None, (error.strerror or "cannot be read").lower()) from None
    except UnicodeDecodeError:
        raise InputFileError(path, None, 'not UTF-8 text; save it as UTF-8 (in a spreadsheet, "CSV UTF-8")') from None
    if not text.strip():
        raise InputFileError(path, None, "the file is empty")
    return text
