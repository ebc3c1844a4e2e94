"""Text with `{variables}` in it. A value is put in once and never read as a template itself."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from string import Formatter
from typing import Annotated

from pydantic import AfterValidator, PlainValidator, WithJsonSchema

_SCALAR = WithJsonSchema({"type": ["string", "number", "boolean"]})
_NAME = r"[A-Za-z_][A-Za-z0-9_]*"
_ENVIRONMENT = re.compile(rf"\$\{{({_NAME})(?::-([^}}]*))?\}}")
HOLE = "\0"


@dataclass(frozen=True, slots=True)
class Template:
    pieces: tuple[tuple[str, str | None], ...]
    """Each piece is some fixed text and the name of the variable that follows it, if one does."""

    @classmethod
    def parse(cls, source: object) -> Template:
        if isinstance(source, Mapping) and len(source) == 1 and not any(source.values()):
            raise ValueError(f'YAML reads {{{next(iter(source))}}} as a mapping; put it in quotes: "{{...}}"')
        if not isinstance(source, str):
            raise ValueError("expected a text")
        try:
            parsed = list(Formatter().parse(source))
        except ValueError:
            raise ValueError("a brace has no partner; write {name} for a variable and {{ or }} for a brace") from None
        for _, name, layout, conversion in parsed:
            if name is not None and (layout or conversion or not re.fullmatch(_NAME, name)):
                raise ValueError("only a variable's name can go between braces, as in {account}")
        return cls(tuple((fixed, name) for fixed, name, _, _ in parsed))

    @property
    def variables(self) -> tuple[str, ...]:
        return tuple(name for _, name in self.pieces if name)

    @property
    def outline(self) -> str:
        """The fixed text, with `HOLE` where a variable goes."""
        return "".join(fixed + (HOLE if name else "") for fixed, name in self.pieces)

    def fill(self, variables: Mapping[str, str], escape: Callable[[str], str] = str) -> str:
        return "".join(fixed + (escape(variables.get(name, "")) if name else "") for fixed, name in self.pieces)


def with_environment(source: object) -> Template:
    """`${NAME}` and `${NAME:-default}` are the operator's, so they count as fixed text and may name a host."""

    def value(match: re.Match[str]) -> str:
        found = os.environ.get(match[1]) or match[2]
        if found is None:
            raise ValueError(f"{match[1]} is not in the environment; set it, or write ${{{match[1]}:-default}}")
        return found.replace("{", "{{").replace("}", "}}")

    return Template.parse(_ENVIRONMENT.sub(value, source) if isinstance(source, str) else source)


def _name(text: str) -> str:
    if not re.fullmatch(_NAME, text):
        raise ValueError(f"{text!r} cannot name a variable; use letters, digits and _, with no braces")
    return text


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"this is not a regular expression: {error}") from None
    return text


Text = Annotated[str, _SCALAR]
Name = Annotated[str, AfterValidator(_name)]
Pattern = Annotated[Text, AfterValidator(_pattern)]
Filled = Annotated[Template, PlainValidator(Template.parse), _SCALAR]
Configured = Annotated[Template, PlainValidator(with_environment), _SCALAR]
