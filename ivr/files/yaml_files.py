"""The one YAML reader. Every scalar stays the text that was typed, so `no` and `007` mean what they say.

Whoever validates the data turns text into numbers and truth values, where it expects them.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from ivr.files.text_files import InputFileError, read_text

MAX_BYTES = 1 << 20
MAX_VALUES = 200_000
MAX_DEPTH = 32
"""These two count what aliases stand for."""

Place = tuple[str | int, ...]
"""The keys and list positions that lead to a value."""

_NULLS = ("", "~", "null", "Null", "NULL")
_MERGE = "<<"


@dataclass(frozen=True, slots=True)
class _Node:
    data: Any
    line: int
    children: Mapping[Any, tuple[int, _Node]]
    """The values inside this one by key or position, each with the line where its entry begins."""
    values: int = 1
    depth: int = 0


@dataclass(frozen=True, slots=True)
class Document:
    path: Path
    _root: _Node

    @property
    def data(self) -> Any:
        """The content is made of dicts with str keys, lists, strs, and None where a value was left out."""
        return self._root.data

    def line(self, place: Iterable[str | int]) -> int:
        """The line of a value, or of the nearest that holds it. Parts that are not in the file are passed over."""
        line, node = self._root.line, self._root
        for part in place:
            line, node = node.children.get(part, (line, node))
        return line

    def fault(self, place: Iterable[str | int], message: str) -> InputFileError:
        return InputFileError(self.path, self.line(place), message)


def read_yaml(path: Path) -> Document:
    """Raises `InputFileError`, which has the line wherever the file could be read at all."""
    text = read_text(path, MAX_BYTES)
    lines = text.split("\n")
    try:
        return Document(path, _DocumentBuilder(path, lines, YAML(typ="base", pure=True).parse(text)).document())
    except InputFileError:
        raise
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise InputFileError(path, line, f"the control character U+{error.character:04X} is not allowed") from None
    except MarkedYAMLError as error:
        raise _syntax_fault(path, lines, error) from None
    except AssertionError, ValueError, OverflowError:
        raise InputFileError(path, 1, "a %YAML line or a backslash escape is not valid") from None


def _syntax_fault(path: Path, lines: list[str], error: MarkedYAMLError) -> InputFileError:
    problem, context = error.problem or "", error.context or ""
    number = min(error.problem_mark.line, len(lines) - 1)
    if "\t" in lines[number][: error.problem_mark.column + 1] or "'\\t'" in problem:
        message = "a tab is not allowed here; indent with spaces"
    elif any("\xa0" in line for line in lines[max(number - 1, 0) : number + 1]):
        message = "this line or the one above has a no-break space, as pasted text often does; type a plain one"
    elif "alias" in context:
        message = 'YAML gives * a meaning of its own; put it in quotes: "*"'
    elif "quoted scalar" in context and "escape" not in problem:
        number, message = error.context_mark.line, "this quotation mark is never closed"
    elif "flow" in context and error.context_mark:
        number = error.context_mark.line
        message = "a { or [ is not closed properly; inside one, put quotes round text that has any of , : # { }"
    elif "simple key" in context:
        number, message = error.context_mark.line, "expected `key: value`, with a space after the colon"
    elif "mapping values" in problem:
        message = "a colon is out of place; check the indentation, and put quotes round text that has a colon"
    elif "block" in context:
        message = "this does not fit what comes before it; check the indentation, and the quotes round text"
    else:
        message = " ".join(f"not valid YAML: {problem}".split())
    return InputFileError(path, number + 1, message)


class _DocumentBuilder:
    """Builds from the parser's events, so that limits apply before anything is expanded."""

    def __init__(self, path: Path, lines: list[str], parsed: Iterator[Any]) -> None:
        self._path, self._lines, self._events = path, lines, parsed
        self._anchors: dict[str, _Node] = {}
        self._values = 0

    def document(self) -> _Node:
        roots = [
            self._node(next(self._events), 0) for event in self._events if isinstance(event, events.DocumentStartEvent)
        ]
        roots = [root for root in roots if root.data is not None]
        if not roots:
            raise InputFileError(self._path, 1, "the file has nothing but comments")
        if len(roots) > 1:
            raise InputFileError(self._path, roots[1].line, "a second document begins here; keep one in a file")
        return roots[0]

    def _node(self, event: Any, depth: int) -> _Node:
        line = event.start_mark.line + 1
        if isinstance(event, events.AliasEvent):
            if event.anchor not in self._anchors:
                raise InputFileError(
                    self._path, line, f"no &{event.anchor} comes before this; quote text that starts with *"
                )
            node = self._anchors[event.anchor]
            self._count(line, node.values, depth + node.depth)
            return node
        self._count(line, 1, depth)
        if event.tag and not re.fullmatch(r"tag:yaml.org,2002:(str|int|float|bool|map|seq)", str(event.tag)):
            raise InputFileError(self._path, line, "tags are not supported; quote text that starts with !")
        if isinstance(event, events.ScalarEvent):
            # An escape such as \ud800 makes text that cannot be written anywhere.
            text = event.value.encode("utf-16", "surrogatepass").decode("utf-16")
            node = _Node(data=None if not event.style and text in _NULLS else text, line=line, children={})
        else:
            node = self._collection(line, isinstance(event, events.MappingStartEvent), depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _count(self, line: int, values: int, depth: int) -> None:
        self._values += values
        if self._values > MAX_VALUES:
            raise InputFileError(self._path, line, f"more than the limit of {MAX_VALUES:,} values, counting aliases")
        if depth > MAX_DEPTH:
            raise InputFileError(self._path, line, f"nested deeper than the limit of {MAX_DEPTH}")

    def _collection(self, line: int, is_mapping: bool, depth: int) -> _Node:
        before = self._values
        children: dict[Any, tuple[int, _Node]] = {}
        while not isinstance(event := next(self._events), events.CollectionEndEvent):
            node = self._node(event, depth)
            key = self._key(event, node, children) if is_mapping else len(children)
            value = self._node(next(self._events), depth) if is_mapping else node
            children[key] = (event.start_mark.line + 1, value)
            if value.data is None and re.search(r":\s+#\s*$", self._lines[event.start_mark.line]):
                raise InputFileError(
                    self._path, node.line, 'YAML reads # as the start of a comment; put it in quotes: "#"'
                )
        if _MERGE in children:
            children = self._merged(*children.pop(_MERGE)) | children
        data = {key: child.data for key, (_, child) in children.items()}
        height = 1 + max((child.depth for _, child in children.values()), default=0)
        return _Node(
            data=data if is_mapping else list(data.values()),
            line=line,
            children=children,
            values=self._values - before + 1,
            depth=height,
        )

    def _key(self, event: Any, node: _Node, earlier: Mapping[str, tuple[int, _Node]]) -> str:
        key = event.value if isinstance(event, events.ScalarEvent) and node.data is None else node.data
        if not isinstance(key, str):
            raise InputFileError(
                self._path, node.line, "a key must be text; put quotes round text that starts with { or ["
            )
        if key in earlier:
            raise InputFileError(self._path, node.line, f"duplicate key {key!r}: it is also on line {earlier[key][0]}")
        return key

    def _merged(self, line: int, node: _Node) -> dict[Any, tuple[int, _Node]]:
        sources = [child for _, child in node.children.values()] if isinstance(node.data, list) else [node]
        if not all(isinstance(source.data, dict) for source in sources):
            raise InputFileError(self._path, line, "<< takes a mapping, or a list of mappings")
        return {key: entry for source in reversed(sources) for key, entry in source.children.items()}
