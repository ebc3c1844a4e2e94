"""Language codes. The engine has models of English words, and learns any other language's digits from each speaker."""

import re

from engine.errors import InputError

ENGLISH = "en"
_CODE = re.compile(r"([a-z]{2,3})(?:[-_][a-z0-9]{1,8}){0,4}", re.ASCII | re.IGNORECASE)


def language_of(code: str) -> str:
    """The language of a code such as `es` or `es-MX`. The region is dropped, as a speaker's digits stay the same."""
    if not (match := _CODE.fullmatch(code)):
        raise InputError(f"the language {code[:40]!r} is not a code such as en, es or pt-BR")
    return match[1].lower()
