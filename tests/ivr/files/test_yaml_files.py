from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ivr.files.text_files import InputFileError
from ivr.files.yaml_files import MAX_BYTES, read_yaml

PLAN = """\
# A comment
name: no
steps:
  menu:
    next: {1: on, "2": 007, yes: 1_000}
    say:
      - 12:30
      - "null"
    hangup:
"""


def read(tmp_path, text):
    (tmp_path / "plan.yaml").write_bytes(text.encode())
    return read_yaml(tmp_path / "plan.yaml")


@pytest.mark.parametrize(
    "text", [PLAN, "\ufeff" + PLAN.replace("\n", "\r\n"), PLAN.replace("\n", "\r"), PLAN + "---\n"]
)
def test_scalars_stay_as_typed_and_lines_are_kept(tmp_path, text):
    document = read(tmp_path, text)
    menu = {"next": {"1": "on", "2": "007", "yes": "1_000"}, "say": ["12:30", "null"], "hangup": None}
    assert document.data == {"name": "no", "steps": {"menu": menu}}
    assert document.line(["steps", "menu", "say", 1]) == 8
    assert document.line(["steps", "menu", "absent"]) == 4
    assert str(document.fault(["name"], "why")) == f"{tmp_path / 'plan.yaml'}:2: why"


def test_aliases_and_merges_work_and_point_at_where_a_value_was_typed(tmp_path):
    document = read(tmp_path, "a: &shared\n  x: 1\n  y: 2\nb:\n  y: 3\n  <<: *shared\nc: *shared\n")
    assert document.data["b"] == {"x": "1", "y": "3"}
    assert document.data["c"] == {"x": "1", "y": "2"}
    assert document.line(["b", "x"]) == 2


def alias_bomb():
    return "l0: &l0 [x]\n" + "".join(f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        ("", None, "empty"),
        ("# nothing\n", 1, "nothing but comments"),
        ("a: 1\nb: 2\na: 3\n", 3, "duplicate key 'a': it is also on line 1"),
        ('next: {1: a, "1": b}\n', 1, "duplicate key '1'"),
        ("a:\n\tb: 1\n", 2, "tab"),
        ("a:\n  b: 1\n\tc: 2\n", 3, "tab"),
        ("a:\n    b: 1\n  c: 2\n", 3, "indentation"),
        ("a: 1\nsay: Note: this\n", 2, "quotes round text that has a colon"),
        ("a:\xa01\nb: 2\n", 2, "no-break space"),
        ("a: 1\nb:2\nc: 3\n", 2, "space after the colon"),
        ('a: 1\nb: "open\nc: 3\n', 2, "never closed"),
        ("a: 1\nb: {c: 1\nd: 2\n", 2, "not closed"),
        ("next: {*: repeat}\n", 1, "quote"),
        ("key: *\n", 1, 'quotes: "*"'),
        ("a: 1\nterminator: #\n", 2, 'quotes: "#"'),
        ("a: !!python/name:os.getcwd\n", 1, "tags are not supported"),
        ("a: 1\nb: \x07\n", 2, "U+0007"),
        ('a: "\\ud800"\n', 1, "escape"),
        ("a: 1\n---\nb: 2\n", 3, "second document"),
        ("a: &a [*a]\n", 1, "no &a comes before"),
        ("a: {{b}}\n", 1, "a key must be text"),
        ("a: {<<: 1}\n", 1, "takes a mapping"),
        pytest.param(alias_bomb(), 6, "counting aliases", id="alias bomb"),
        pytest.param("[" * 100_000, 1, "nested deeper", id="deep"),
        pytest.param("#" * (MAX_BYTES + 1), None, "limit of 1 MB", id="huge"),
    ],
)
def test_a_mistake_gets_its_line_and_its_cause(tmp_path, text, line, cause):
    with pytest.raises(InputFileError) as caught:
        read(tmp_path, text)
    assert cause in caught.value.message
    assert caught.value.line == line
    assert "\n" not in str(caught.value)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, len(PLAN)), st.integers(0, 8), st.text("{}[]:,-?&*!|>%@\"'\\#\t\n\x85\u2028 a1", max_size=6))
def test_a_damaged_file_is_read_or_refused_and_never_crashes(tmp_path_factory, place, length, insert):
    with suppress(InputFileError):
        assert read(tmp_path_factory.getbasetemp(), PLAN[:place] + insert + PLAN[place + length :]).data is not None
