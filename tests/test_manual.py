"""`make docs` checks the manual's links. This checks its commands."""

import re
import shlex
from pathlib import Path

import pytest
from typer import Context
from typer.main import get_command

from sonder.cli import app

ROOT = Path(__file__).parents[1]
COMMAND = re.compile(r"(?:^(?:\$ |PYTHONPATH=\S+ )?|(?<=`))sonder ([a-z][^`\n]*)", re.MULTILINE)


def test_every_command_in_the_manual_has_the_options_that_it_is_shown_with():
    commands = get_command(app).commands
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    shown = [(page.name, line) for page in pages for line in COMMAND.findall(page.read_text())]
    assert len(shown) > 100
    for page, line in shown:
        name, *words = shlex.split(line, comments=True)
        if name not in commands:
            pytest.fail(f"{page}: there is no command {name!r}")
        command = commands[name]
        known = {flag for each in command.get_params(Context(command)) for flag in each.opts}
        given = {word.partition("=")[0] for word in words if word.startswith("--")}
        assert given <= known, f"{page}: sonder {line}"
