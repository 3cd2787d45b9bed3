import base64
import io
import json
import re
import shutil
import sys

import numpy as np
import pytest
from PIL import Image, ImageSequence
from scipy import stats
from typer.testing import CliRunner

import sonder
from sonder.cli import app
from sonder.reports.training import episodes
from sonder.reports.training.comparisons import verdict
from sonder.runs.estimates import Sample, difference, estimate
from sonder.runs.folder import RunFolder
from sonder.training.result import TrainingResult
from sonder.training.stored import StoredRun
from sonder_envs.games.game import load_game
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.explain import prediction

NAME = "<script>$x$</script>"


@pytest.fixture(scope="module", autouse=True)
def less_work():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(prediction, "CLASSIFIER_STEPS", 10)
        patch.setattr("sonder_policies.explain.samples.WORLDS", 8)
        patch.setattr("sonder.reports.training.page.MOST_CURVES", 1)
        yield


@pytest.fixture(scope="module")
def trained(tmp_path_factory, local_ray, less_work):
    folder = tmp_path_factory.mktemp("report")
    text = load_game("adversarial-1").text.replace("max_rounds = 250", "max_rounds = 20")
    (folder / "duel.toml").write_text(text.replace("agents.other", f'agents."{NAME}"'))
    small = {"seeds": 2, "rounds": 2048, "episodes": 20, "hidden": 32, "progress": False}
    return sonder.train(folder / "duel.toml", out=folder / "run", baseline=True, **small).path


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run", ignore=shutil.ignore_patterns("checkpoints"))


@pytest.fixture
def tables_only(monkeypatch):
    monkeypatch.setattr("sonder.reports.training.page.MOST_GAMES_DRAWN", 0)


def edit(file, change):
    content = json.loads(file.read_text())
    change(content)
    file.write_text(json.dumps(content))


def twin(source, target, wins, **settings):
    """A copy of a run, with other settings and each seed's win rate."""
    shutil.copytree(source, target, ignore=shutil.ignore_patterns("baseline", "tensorboard"))
    edit(target / "config.json", lambda config: config["settings"].update(settings))
    edit(target / "summary.json", lambda summary: summary["metrics"].update(win=estimate(wins)))
    return target


def test_a_finished_run_holds_a_whole_self_contained_page(trained):
    page = (trained / "report.html").read_text()
    for section in ("Difference from selfish", "Learning curves", "held-out", "empathetic state"):
        assert section in page
    first = ("a grid of 9 by 9", "-50 for being harmed", "” values</h2>", "How sure?", "Results")
    assert sorted(first, key=page.index) == list(first)
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert all(source.startswith("data:image/") for source in sources)
    films = [base64.b64decode(s.partition(",")[2]) for s in sources if "image/gif" in s]
    assert len(films) == 6
    assert max(Image.open(io.BytesIO(film)).n_frames for film in films) > 2


def test_names_from_the_game_file_stay_text(trained):
    page = (trained / "report.html").read_text()
    assert "<script" not in page
    assert "&lt;script&gt;$x$" in page


def test_the_command_writes_the_same_page_again_and_its_pdfs(trained, run, tmp_path):
    (run / "report.html").unlink()
    options = ["--pdf", str(tmp_path / "figures"), "--latex", str(tmp_path / "tables")]
    result = CliRunner().invoke(app, ["report", str(run), *options])
    assert result.exit_code == 0, result.output
    assert (run / "report.html").read_text() == (trained / "report.html").read_text()
    pdfs = {path.name: path.read_bytes() for path in (tmp_path / "figures").iterdir()}
    assert {"duel-curve-win.pdf", "duel-rewards-script-x-script.pdf"} < pdfs.keys()
    assert all(content.startswith(b"%PDF") for content in pdfs.values())
    page = (run / "report.html").read_text()
    assert len(pdfs) == page.count('class="chart"') + 3  # The curves past MOST_CURVES.
    assert "\nperspective & 2 & " in (tmp_path / "tables" / "duel-results.tex").read_text()


def test_the_page_the_terminal_and_pandas_have_the_same_figures(trained):
    result = TrainingResult.read(trained)
    page = re.sub("<[^>]+>", "", (trained / "report.html").read_text())
    metrics, rewards = result.tables
    figures = [row[1] for row in (*metrics.rows, *rewards.rows)]
    assert len(figures) > 7 and all(each in page and each in str(result) for each in figures)
    frame = result.frame().set_index("method")
    assert frame.loc["selfish", "rounds high"] == result.baseline.metrics["rounds"]["high"]
    assert "<script" not in result._repr_html_() and "&lt;script" in result._repr_html_()


@pytest.mark.parametrize(
    ("option", "message"), [("out", "--pdf DIR writes each chart"), ("pdf", "takes a folder")]
)
def test_a_name_that_ends_in_pdf_is_not_given_to_anything_else(trained, tmp_path, option, message):
    with pytest.raises(sonder.InputError, match=message):
        sonder.report(trained, **{option: tmp_path / "x.pdf"})
    assert not (tmp_path / "x.pdf").exists()


def test_a_film_is_an_evaluation_episode_to_its_last_move(trained):
    stored = StoredRun(trained)
    settings = stored.settings_for(1)
    outcomes = evaluate(stored.learner(settings), stored.problem, 20)[0]
    shortest = int(outcomes[:, stored.problem.task.outcomes.index("rounds")].argmin())
    episode = episodes.film(stored, settings, shortest)
    assert list(episode.outcomes.values()) == outcomes[shortest].tolist()
    frames = list(ImageSequence.all_frames(Image.open(io.BytesIO(episode.gif))))
    assert len(frames) == episode.outcomes["rounds"] + 1


def test_a_run_finishes_though_the_other_agent_is_never_seen_to_move(tmp_path, local_ray):
    (tmp_path / "brief.toml").write_text(
        'map = """\n#######\n#L..#O#\n#######\n"""\nmax_rounds = 1\n'
        '[agents.first]\nstart = "O"\npolicy = "random"\n[agents.me]\nstart = "L"\npellets = 1\n'
    )
    small = {"rounds": 64, "episodes": 1, "hidden": 32, "progress": False}
    run = sonder.train(tmp_path / "brief.toml", out=tmp_path / "run", **small)
    assert "never seen" in (run.path / "report.html").read_text()


def test_differences_agree_with_scipy():
    ours, theirs = [0.9, 0.8, 0.95, 0.7], [0.5, 0.45, 0.5, 0.4]
    for paired, test in [
        (True, stats.ttest_rel(ours, theirs)),
        (False, stats.ttest_ind(ours, theirs, equal_var=False)),
    ]:
        change = difference(Sample("", ours), Sample("", theirs), paired)
        assert (change["low"], change["high"]) == pytest.approx(tuple(test.confidence_interval()))
        assert (verdict("win", change), verdict("harm", change)) == ("good", "bad")
    assert difference(Sample("", [0.9]), Sample("", theirs), paired=False)["low"] is None
    assert verdict("win", estimate([-0.1, 0.3])) == ""


def test_runs_that_differ_in_seeds_alone_are_one_row(run, tmp_path, tables_only):
    first, later = twin(run, tmp_path / "a", [0, 0.25]), twin(run, tmp_path / "b", [0.5, 1], seed=2)
    result = sonder.report(first, later, first, out=tmp_path / "page.html")
    assert result.metrics["duel"]["perspective"]["win"]["per_seed"] == [0, 0.25, 0.5, 1]


def test_an_own_learner_and_its_settings_name_its_row(run, tmp_path, tables_only):
    own = {"algorithm": "mine:Soft", "part_settings": {"algorithm": {"softness": 0.5}}}
    folders = run / "baseline", twin(run, tmp_path / "own", [0.5, 0.5], **own)
    rows = sonder.report(*folders, out=tmp_path / "page.html").differences["duel"]
    assert list(rows) == ["perspective, algorithm=mine:Soft, softness=0.5"]


def test_each_run_meets_the_baseline_most_like_it(run, tmp_path, tables_only):
    folders = [
        twin(run / "baseline", tmp_path / "a", [0.1, 0.1], batch=8),
        twin(run / "baseline", tmp_path / "b", [0.4, 0.4], batch=16),
        twin(run, tmp_path / "c", [0.5, 0.7], batch=8),
        twin(run, tmp_path / "d", [0.5, 0.5], batch=16),
    ]

    def gains(*paths, **options):
        rows = sonder.report(*paths, out=tmp_path / "page.html", **options).differences["duel"]
        return {label: round(row["win"]["mean"], 6) for label, row in rows.items()}

    assert gains(*folders) == {"perspective, batch=8": 0.5, "perspective, batch=16": 0.1}
    assert gains(*folders, baseline="perspective")["selfish, batch=16"] == -0.1
    assert gains(folders[3], baseline=folders[0]) == {"perspective, batch=16": 0.4}
    with pytest.raises(sonder.InputError, match=r"selfsh.*selfish"):
        gains(*folders, baseline="selfsh")


def test_a_sweep_stands_for_its_runs_and_its_page_stays_small(run, tmp_path):
    sweep = RunFolder(tmp_path / "sweep")
    for batch in range(1, 102):
        twin(run / "baseline", sweep.path / "trials" / f"batch-{batch}", [0, 1], batch=batch)
    (sweep.path / "trials" / "batch-101" / "summary.json").unlink()
    sweep.write_config("sweep", {})
    sweep.write_summary({})
    result = sonder.report(sweep.path)
    page = result.path.read_text()
    assert result.path == sweep.path / "runs.html"
    assert len(result.metrics["duel"]) == 100
    assert "unfinished: batch-101" in page
    assert "9 of the 100 rows" in page
    assert page.count("A closer look") == 4
    assert len(page) < 1_500_000


def test_a_users_file_is_never_replaced(run, tmp_path, monkeypatch):
    (run / "report.html").write_text("<!doctype html><title>My notes</title>")
    with pytest.raises(sonder.InputError, match="not a Sonder report"):
        sonder.report(run)
    assert "My notes" in (run / "report.html").read_text()

    monkeypatch.setattr("sonder.reports.training.page._overflow", lambda *_: ())
    selfish, figures = run / "baseline", tmp_path / "figures"
    pdfs = sonder.report(selfish, pdf=figures).pdfs
    assert sonder.report(selfish, pdf=figures).pdfs == pdfs
    pdfs[-1].write_bytes(b"%PDF-1.4 mine")
    with pytest.raises(sonder.InputError, match=pdfs[-1].name):
        sonder.report(selfish, pdf=figures)
    assert pdfs[-1].read_bytes() == b"%PDF-1.4 mine"


def test_a_comparison_leaves_the_page_of_the_folder_that_it_is_made_in(
    run, tmp_path, tables_only, monkeypatch
):
    other, own = twin(run, tmp_path / "other", [0, 1], batch=8), (run / "report.html").read_bytes()
    monkeypatch.chdir(run)
    first, second = sonder.report(".", other).path, sonder.report(".", baseline=other).path
    assert (first.name, second.name) == ("report-2.html", "report-3.html")
    assert sonder.report(".", other, out=run).path.samefile(first)
    with pytest.raises(sonder.InputError, match="own page"):
        sonder.report(other, out="report.html")
    assert (run / "report.html").read_bytes() == own


def test_a_named_page_keeps_the_one_that_was_there(run, tmp_path, tables_only, caplog):
    first = sonder.report(run, out=tmp_path / "page.html").path.read_bytes()
    sonder.report(run, out=tmp_path / "page.html")
    assert not caplog.text
    assert sonder.report(run / "baseline", out=tmp_path / "page.html").path.read_bytes() != first
    assert (tmp_path / "page.earlier-1.html").read_bytes() == first
    assert "page.earlier-1.html" in caplog.text


def test_two_runs_of_one_game_keep_their_own_figures(run, tmp_path, monkeypatch):
    monkeypatch.setattr("sonder.reports.training.page.MOST_PORTRAITS", 0)
    monkeypatch.setattr("sonder.reports.training.page._overflow", lambda *_: ())
    first = {pdf: pdf.read_bytes() for pdf in sonder.report(run / "baseline", pdf=tmp_path).pdfs}
    second = sonder.report(run, pdf=tmp_path).pdfs
    assert first == {pdf: pdf.read_bytes() for pdf in first}
    assert tmp_path / "duel-curve-win.pdf" in first
    assert tmp_path / "duel-curve-win-2.pdf" in second


def test_code_that_a_run_names_is_imported_only_if_trusted(run, tmp_path, monkeypatch):
    source = "from sonder_policies.imagination.search import SearchedAnalogy"
    (tmp_path / "strangers_code.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    reference = "strangers_code:SearchedAnalogy"
    edit(run / "config.json", lambda config: config["settings"].update(imagination=reference))
    page = sonder.report(run).path.read_text()
    assert "strangers_code" not in sys.modules
    assert f"--trust {reference}" in page
    assert "held-out" not in page
    assert "image/gif" in page
    assert "held-out" in sonder.report(run, trust=[reference]).path.read_text()


def summary_with(**values):
    return lambda run: edit(run / "summary.json", lambda summary: summary.update(values))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (shutil.rmtree, "no such folder"),
        (lambda run: (run / "config.json").unlink(), "not a run folder"),
        (lambda run: (run / "summary.json").unlink(), "unfinished"),
        (lambda run: (run / "summary.json").write_text("{"), "summary.json is damaged"),
        (lambda run: (run / "curves.json").write_text("[]"), "curves.json is damaged"),
        (lambda run: (run / "weights.safetensors").write_text(""), "safetensors is damaged"),
        (summary_with(format=99), "upgrade"),
        (summary_with(metrics={"win": 1}), "damaged: metrics.win"),
        (summary_with(metrics={"win": estimate(np.ones(3))}), "for each seed"),
    ],
)
def test_a_bad_folder_gets_a_clear_error(run, tmp_path, spoil, message):
    spoil(run)
    with pytest.raises(sonder.InputError, match=message):
        sonder.report(run, out=tmp_path / "page.html")
    assert not (tmp_path / "page.html").exists()


def test_a_cooperative_run_gets_its_own_page_or_a_row(run, tmp_path, tables_only):
    shared = sonder.cooperate("equal", seeds=2, out=tmp_path / "shared", actors=0).path
    original = (shared / "report.html").read_text()
    assert sonder.report(shared, out=tmp_path / "alone.html").path.read_text() == original
    both = sonder.report(shared, run, out=tmp_path / "both.html").path.read_text()
    assert ">shared</td>" in both
    assert ">perspective</td>" in both
