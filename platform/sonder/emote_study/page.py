"""The study's page, and its figures as PDF."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure as Chart

from sonder.emote.stored import StoredRun
from sonder.emote_study import plan, tables
from sonder.emote_study.plan import Case
from sonder.emote_study.published import TABLE_1
from sonder.pages.html import render_page
from sonder.pages.plots import inline_image, pdf_bytes
from sonder.reporting import charts, scenes
from sonder.reporting.arms import Arm
from sonder.reporting.saving import REPORT, save
from sonder_policies.pictures import view_pairs

EXAMPLES = 3


def write_study_files(
    folder: Path, summary: tables.Summary, runs: Mapping[Case, StoredRun]
) -> None:
    drawn = {}
    for game in plan.GAMES:
        arms = [Arm([runs[Case(game, method)]], method) for method in plan.METHODS]
        task = arms[0].runs[0].problem.task
        drawn[f"figure-4-{game}"] = charts.reward_bars(
            arms, task.agents[task.others[0]], task, game
        )
        drawn[f"figure-5-{game}"] = empathetic_states(
            [runs[Case(game, method)] for method in plan.IMAGINING_METHODS]
        )
        for rate in TABLE_1[game]:
            drawn[f"curves-{game}-{rate}"] = charts.learning_curves(arms, rate, f"{game}: {rate}")
    page = render_page(
        "sonder.emote_study",
        "study.html",
        summary=summary,
        plan=plan,
        rates=TABLE_1,
        tables=tables,
        pictures={name: inline_image(chart) for name, chart in drawn.items()},
    )
    pdfs = {folder / "figures" / f"{name}.pdf": pdf_bytes(chart) for name, chart in drawn.items()}
    save({folder / REPORT: page, folder / "results.csv": tables.as_csv(summary), **pdfs})


def empathetic_states(runs: Sequence[StoredRun]) -> Chart:
    """One game of the paper's Figure 5: a view, and what each run's first seeds make of it."""
    problem, seeds = runs[0].problem, runs[0].settings.seed_list[:EXAMPLES]
    rows, view = {}, None
    for run in runs:
        models = [run.model(run.settings_for(seed)) for seed in seeds]
        if view is None:
            view = scenes.sample_views(models[0], problem, 1)[problem.task.others[0]]
        pairs = [view_pairs(problem, model.emote[0], view)[0] for model in models if model.emote]
        rows[run.settings.method] = [pairs[0][0], *(imagined for _, imagined in pairs)]
    return scenes.picture_grid(rows, ["the other's view", *(f"seed {seed}" for seed in seeds)])
