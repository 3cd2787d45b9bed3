"""The code in the docs runs as printed, but for shorter training."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from sonder.cli import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "expected"),
    [
        ("tutorials/own-game", "About 'neighbour'"),
        ("tutorials/own-environment", "Inferred and true rewards of a transition correlate"),
        ("tutorials/own-method", "my_method:DoNoHarm"),
        ("tutorials/recorded-behaviour", "held-out moves"),
        ("policies", "wins"),
    ],
)
def test_the_code_runs(page, expected, local_ray, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sonder.emote.running.write_run_report", lambda folder, summary: None)
    monkeypatch.setattr("sonder_policies.explaining.prediction.CLASSIFIER_STEPS", 10)
    text = re.sub(r"(rounds[ =])[\d_]{6,}", r"\g<1>4096", (DOCS / f"{page}.md").read_text())
    names = {}
    for language, code in re.findall(r"^```(\w+)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if file := re.match(r"# (\w+\.\w+)\n", code):
            Path(file[1]).write_text(code)
        elif language == "python":
            exec(code, names)
        for line in re.findall(r"^sonder .*", code if language == "sh" else "", re.MULTILINE):
            monkeypatch.setattr(sys, "argv", shlex.split(line))
            with pytest.raises(SystemExit) as stop:
                main()
            assert not stop.value.code, capsys.readouterr().err
    configs = "".join(file.read_text() for file in tmp_path.glob("runs/*/config.json"))
    assert expected in capsys.readouterr().out + configs
