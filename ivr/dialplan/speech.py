"""What a plan can say: text with variables, recordings, digits and built-in prompts, in any sequence."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, model_validator

from ivr.dialplan.built_in import BUILT_IN, DIGITS
from ivr.dialplan.languages import Language, closest
from ivr.dialplan.section import Section
from ivr.dialplan.templates import Filled, Text
from ivr.files.suggestions import suggestion


class Part(Section):
    text: Filled | None = None
    """Spoken as written. Beside `audio` it is only what that recording says."""
    audio: Text | None = None
    """A recording, relative to the plan's folder."""
    digits: Filled | None = None
    """Read out one by one. Anything but digits is left out."""
    prompt: Text | None = None
    """The name of a built-in prompt."""
    versions: dict[Language, Speech] | None = None
    """The same speech in each language. It can be written without this key, as in {en: Hello, es: Hola}."""

    @model_validator(mode="after")
    def _is_one_thing(self) -> Self:
        if sum(bool(given) for given in (self.text or self.audio, self.digits, self.prompt, self.versions)) != 1:
            raise ValueError("give one of `text`, `audio`, `digits` and `prompt`; to say several, make a list")
        if self.prompt is not None and self.prompt not in (*BUILT_IN, *DIGITS):
            raise ValueError(f"no built-in prompt is called {self.prompt!r}; {suggestion(self.prompt, BUILT_IN)}")
        return self

    @property
    def written(self) -> str:
        return self.text.outline.strip() if self.text else ""


def listed(written: object) -> list[object]:
    return list(written) if isinstance(written, list | tuple) else [written]


def _parts(written: object) -> list[object]:
    return list(map(_part, listed(written)))


def _part(written: object) -> object:
    # A mapping with no values is an unquoted "{variable}", which the template's own message explains.
    if not isinstance(written, Mapping) or not any(written.values()):
        return {"text": written}
    return {"versions": written} if _are_versions(written) else written


def _are_versions(written: Mapping[object, object]) -> bool:
    """A misspelt key such as `txt` has the form of a rare language's code, so a code of two letters must be there."""
    return any(re.fullmatch(r"[a-z]{2}(-.*)?", str(key)) for key in written) and not Part.model_fields.keys() & written


_Plain = Text | Part | list[Text | Part]
_Versions = Annotated[dict[Language, _Plain], Field(json_schema_extra={"additionalProperties": False})]
Speech = Annotated[
    tuple[Part, ...],
    BeforeValidator(_parts, json_schema_input_type=Text | Part | _Versions | list[Text | Part | _Versions]),
]
Escalation = Annotated[
    tuple[Speech, ...], Field(min_length=1), BeforeValidator(listed, json_schema_input_type=Speech | list[Speech])
]


@cache
def built_in(name: str) -> Speech:
    return (Part.model_construct(prompt=name),)


def spoken(part: Part, language: str) -> Iterator[tuple[Part, str]]:
    """What a part comes to when the call is in `language`, and the language that each piece is in.

    A part with no version for the call's language is spoken in its first one.
    """
    if part.versions is None:
        yield part, language
        return
    code = closest(language, part.versions)
    first = next(iter(part.versions))
    for own in part.versions[code or first]:
        yield from spoken(own, language if code else first)
