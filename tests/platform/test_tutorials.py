"""The code in the docs runs as printed, but for shorter training."""

import re
import shlex
import sys
from pathlib import Path

import pytest

from sonder.cli import main

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "rounds", "expected"),
    [
        # A pellet is worth 10 to the neighbour, as it is to the learner.
        ("tutorials/own-game", 32_768, r"About 'neighbour'(?s:.*)^(9|10)\.\d+\n\Z"),
        (
            "tutorials/own-environment",
            16_384,
            r"correlate at (0\.9|1\.0)(?s:.*)^1\n(0\.[89]|1\.[01])",
        ),
        ("tutorials/own-method", 4096, "my_method:DoNoHarm"),
        ("tutorials/own-learner", 32_768, r"win\W+(0\.[5-9]|1\.0)"),
        ("tutorials/recorded-behaviour", 65_536, "It treats yellow pellets as I treat red ones"),
        ("policies", 65_536, r"^(1\d|20) wins$"),
    ],
)
def test_the_code_gives_what_the_page_says(
    page, rounds, expected, local_ray, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("sonder.reports.api.write_run_report", lambda folder, summary: None)
    monkeypatch.setattr("sonder_policies.explain.prediction.CLASSIFIER_STEPS", 10)
    text = re.sub(r"(rounds[ =])[\d_]{6,}", rf"\g<1>{rounds}", (DOCS / f"{page}.md").read_text())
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
    said = configs + capsys.readouterr().out
    assert re.search(expected, said, re.MULTILINE), said
