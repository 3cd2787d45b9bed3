"""`sonder reproduce inference`, in one world and with few moves."""

import csv

import pytest

import sonder
from sonder.experiments.inference_study import judging, plan
from sonder.experiments.inference_study.scores import METHODS, score
from sonder.reports import inference_study as page


def test_scores_are_of_unit_vectors_and_an_unknown_answer_has_no_cosine():
    sure = dict.fromkeys(METHODS, (1, 0)) | {"low": (0.5, 0.1), "high": (1.1, 0.3)}
    unknown = dict.fromkeys(METHODS, (0, 0)) | {"low": (-1, -1), "high": (1, 1)}
    found = score([((4, -3), sure), ((4, -3), unknown)])
    assert found["cosine"]["measured"]["mean"] == pytest.approx(0.4)
    assert [found[key] for key in ("covered", "signed", "signs", "wrong_signs")] == [
        0.75,
        0.5,
        2,
        1,
    ]


def test_the_study_recovers_tastes_and_a_resume_judges_only_what_is_missing(
    tmp_path, monkeypatch, capsys
):
    smaller = {"WORLDS": ("open",), "DECISIONS": (400,), "MAIN_DECISIONS": 400}
    for module in (plan, judging, page):
        for name, value in smaller.items():
            monkeypatch.setattr(module, name, value, raising=False)
    result = sonder.reproduce("inference", seed=0, agents=1, rounds=4096, cores=1, out=tmp_path)
    scores = result.summary["scores"]["400"]
    assert scores["all"]["agents"] == 3
    assert scores["heuristics"]["cosine"]["measured"]["mean"] > 0.7
    assert "each of 3 agents" in result.report.read_text()
    assert len(list(csv.DictReader((tmp_path / "results.csv").read_text().splitlines()))) == 15
    result.show()
    assert "Event rates" in capsys.readouterr().out

    world = tmp_path / "worlds" / "open-0"
    for file in (tmp_path / "summary.json", world / "planners-0.json"):
        file.unlink()
    kept = {file: file.stat().st_mtime_ns for file in world.glob("[Dhsa]*")}
    again = sonder.resume(tmp_path, cores=1, progress=False)
    assert again.summary["scores"] == result.summary["scores"]
    assert len(kept) == 6
    assert kept == {file: file.stat().st_mtime_ns for file in kept}

    (tmp_path / "summary.json").unlink()
    (world / "planners-0.json").write_text("{}")
    with pytest.raises(sonder.InputError, match=r"planners-0\.json is damaged"):
        sonder.resume(tmp_path, cores=1, progress=False)


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [("inference", {"agents": 0}, "agents"), ("emote", {"agents": 2}, "for the study 'inference'")],
)
def test_a_mistake_starts_nothing(tmp_path, study, options, message):
    with pytest.raises(sonder.InputError, match=message):
        sonder.reproduce(study, out=tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()
