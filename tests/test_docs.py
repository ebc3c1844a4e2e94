"""The manual's links lead somewhere, and the commands that it names exist."""

import re

import pytest
import typer

from ivr import cli
from tests.support.subprocesses import REPOSITORY

PAGES = sorted([*REPOSITORY.glob("*.md"), *(REPOSITORY / "docs").rglob("*.md")])
CODE_BLOCK = re.compile(r"```.*?```", re.DOTALL)
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose_of(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@every_page
def test_every_link_leads_to_a_file_and_a_heading(page):
    broken = []
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            broken.append(f"{name}#{anchor}")
    assert broken == []


@every_page
def test_every_command_and_its_options_exist(page):
    unknown = []
    for line in re.findall(r"(?:^|`|\()ivr ([a-z][^`\n#]*)", page.read_text("utf-8"), re.MULTILINE):
        command, words = typer.main.get_command(cli.app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands.get(words.pop(0))
        options = {"--help", *(option for parameter in getattr(command, "params", ()) for option in parameter.opts)}
        if command is None or not {word for word in words if word.startswith("--")} <= options:
            unknown.append(line)
    assert unknown == []
