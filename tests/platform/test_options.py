import inspect
import re
import shlex
from typing import get_args

import pytest
import typer

import sonder
from sonder.cli import app
from sonder.commands.options import parse_assignments
from sonder.training.resolver import prepare
from sonder_envs import InputError

WHOLE_OPTIONS = [
    (command.callback.__name__, name)
    for command in app.registered_commands
    for name, parameter in inspect.signature(command.callback).parameters.items()
    if get_args(parameter.annotation)[0] in (int, int | None)
]


def parsed(command, *words):
    found = typer.main.get_command(app).commands[command]
    needed = ["x" for each in found.params if each.required] or ["x"]
    return found.make_context(command, [*needed, *words]).params


@pytest.mark.parametrize(("command", "name"), WHOLE_OPTIONS)
def test_every_whole_option_takes_exponents_and_underscores(command, name):
    option = f"--{name.replace('_', '-')}"
    for text in ("1e6", "1_000_000", "0.1E7"):
        assert repr(parsed(command, option, text)[name]) == "1000000"
    assert parsed(command, option, str(2**62 + 1))[name] == 2**62 + 1
    for text in ("2.5", "1e-1", "nan", "inf", "1e999999999", "many", ""):
        with pytest.raises(typer.BadParameter, match="not a whole number"):
            parsed(command, option, text)


def test_pythons_spelling_of_a_truth_value_is_not_text():
    given = parse_assignments(["a=False", "b=TRUE", "c=false", 'd="False"', "e=none"])
    assert given == {"a": False, "b": True, "c": False, "d": "False", "e": "none"}


def test_settings_take_exponents():
    assert repr(prepare("assistive-1", rounds=2e6)["settings"]["rounds"]) == "2000000"


@pytest.mark.parametrize("function", ["evaluate", "explain", "load", "play", "reproduce"])
def test_a_function_refuses_a_fraction_before_it_starts(function):
    with pytest.raises(InputError, match=r"seed must be a whole number, not 1\.5"):
        getattr(sonder, function)("nowhere", seed=1.5)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train x --method a --method=b", "--method is given 2 times"),
        ("report x --out a --out b", "--out is given 2 times"),
        ("train x --other a=random --other a=b:c", "--other gives 'a' twice"),
        ("train x --env-argument n=1 --env-argument n=2", "--env-argument gives 'n' twice"),
        ("train x --set batch=1 --set 'batch = 2'", "--set gives 'batch' twice"),
        ("train x --seed 0 --set seed=2", "'seed' is given by its own option and by --set"),
        ("cooperate x --sharing none --set sharing.rule=pooled", "'sharing.rule' is given by"),
        pytest.param(f"train x --set a={'[' * 1000}", "--set a: lists and tables", id="deep"),
        ("train x --baseline --baseline --set batch=1e2 --set seed=2", "unknown game 'x'"),
    ],
)
def test_no_value_replaces_another(line, message):
    with pytest.raises(InputError, match=re.escape(message)):
        app(shlex.split(line), standalone_mode=False)
