"""The study's page, its figures as PDF, and what the terminal shows."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from matplotlib.figure import Figure as Chart

from sonder.display import Part
from sonder.experiments.emote_study import plan
from sonder.experiments.emote_study.plan import Case
from sonder.experiments.emote_study.published import TABLE_1
from sonder.reports.charts import Picture
from sonder.reports.emote_study import tables
from sonder.reports.emote_study.tables import every_figure as every_figure
from sonder.reports.html import render_page
from sonder.reports.studies import save_study
from sonder.reports.training import charts, episodes
from sonder.reports.training.groups import RunGroup
from sonder.reports.training.story import about
from sonder.training.stored import StoredRun
from sonder_policies.emote.pictures import view_pairs

EXAMPLES = 3


def study_parts(summary: tables.Summary) -> Iterator[Part]:
    yield "Our intervals are 95%, over seeds and episodes; the paper's ± is as printed.\n"
    yield from tables.every_table(summary)
    yield tables.pair_returns(summary)


def write_study_files(folder: Path, summary: tables.Summary, paths: Mapping[str, Path]) -> None:
    runs = {name: StoredRun(path) for name, path in paths.items()}
    pictures, stories = [], {}
    for game in plan.GAMES:
        methods = tables.methods_in(summary)
        groups = [RunGroup([runs[Case(game, method).name]], method) for method in methods]
        problem, own = groups[0].runs[0].problem, tables.inferred_by_method(summary, game)
        bars = charts.reward_bars(groups, own, problem.task.agents[problem.task.others[0]], game)
        states = empathetic_states([runs[Case(game, m).name] for m in plan.IMAGINING_METHODS])
        pictures.append(Picture(f"figure-4-{game}", bars, f"Inferred rewards in {game}"))
        pictures.append(Picture(f"figure-5-{game}", states, f"Empathetic states in {game}"))
        for rate in TABLE_1[game]:
            curves = charts.learning_curves(groups, rate, game)
            pictures.append(Picture(f"curves-{game}-{rate}", curves, f"{rate} during training"))
        stories[game] = about(problem)
    page = render_page(
        "emote_study.html",
        summary=summary,
        plan=plan,
        rates=TABLE_1,
        tables=tables,
        stories=stories,
        pictures={picture.name: picture for picture in pictures},
    )
    save_study(folder, page, every_figure(summary))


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
