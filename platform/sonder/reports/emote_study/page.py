"""The study's page, its figures as PDF, and what the terminal shows."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure as Chart

from sonder.experiments.emote_study import plan
from sonder.experiments.emote_study.plan import Case
from sonder.experiments.emote_study.published import TABLE_1
from sonder.reports.charts import Gallery
from sonder.reports.emote_study import tables
from sonder.reports.exports import save
from sonder.reports.html import render_page
from sonder.reports.training import charts, episodes
from sonder.reports.training.groups import RunGroup
from sonder.runs.folder import CSV, REPORT
from sonder.terminal import say
from sonder.training.stored import StoredRun
from sonder_policies.emote.pictures import view_pairs

EXAMPLES = 3


def show_study(folder: Path, summary: tables.Summary) -> None:
    say("Our intervals are 95%, over seeds and episodes; the paper's ± is as printed.\n")
    for title, table in tables.titled_tables(summary):
        table.show(title)
    say(f"Report:  {folder / REPORT}")
    say(f"Figures: {folder / 'figures'}")
    say(f"Numbers: {folder / CSV}")


def write_study_files(folder: Path, summary: tables.Summary, paths: Mapping[str, Path]) -> None:
    runs = {name: StoredRun(path) for name, path in paths.items()}
    drawn, gallery = {}, Gallery(exports=True)
    for game in plan.GAMES:
        methods = tables.methods_in(summary)
        groups = [RunGroup([runs[Case(game, method).name]], method) for method in methods]
        task, own = groups[0].runs[0].problem.task, tables.inferred_by_method(summary, game)
        drawn[f"figure-4-{game}"] = charts.reward_bars(
            groups, own, task.agents[task.others[0]], game
        )
        drawn[f"figure-5-{game}"] = empathetic_states(
            [runs[Case(game, method).name] for method in plan.IMAGINING_METHODS]
        )
        for rate in TABLE_1[game]:
            drawn[f"curves-{game}-{rate}"] = charts.learning_curves(groups, rate, f"{game}: {rate}")
    page = render_page(
        "emote_study.html",
        summary=summary,
        plan=plan,
        rates=TABLE_1,
        tables=tables,
        pictures={name: gallery.chart(name, chart) for name, chart in drawn.items()},
    )
    pdfs = {folder / "figures" / name: pdf for name, pdf in gallery.pdfs.items()}
    save({folder / REPORT: page, folder / CSV: tables.every_figure(summary).csv(), **pdfs})


def empathetic_states(runs: Sequence[StoredRun]) -> Chart:
    """One game of the paper's Figure 5: a view, and what each run's first seeds make of it."""
    problem, seeds = runs[0].problem, runs[0].settings.seed_list[:EXAMPLES]
    rows, view = {}, None
    for run in runs:
        models = [run.model(run.settings_for(seed)) for seed in seeds]
        if view is None:
            view = episodes.sample_views(models[0], problem, 1)[problem.task.others[0]]
        pairs = [view_pairs(problem, model.emote[0], view)[0] for model in models if model.emote]
        rows[run.settings.method] = [pairs[0][0], *(imagined for _, imagined in pairs)]
    return episodes.picture_grid(rows, ["the other's view", *(f"seed {seed}" for seed in seeds)])
