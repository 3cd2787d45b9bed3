"""Pictures of a run's game: animated episodes, and views beside their empathetic states."""

import io
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure as Chart
from PIL import Image

from sonder.reports.charts import drawing
from sonder.training.stored import StoredRun
from sonder_envs.arrays import Array
from sonder_envs.games.drawing import TILE, draw_world
from sonder_policies.collection.collector import Collector
from sonder_policies.emote.imagining import decisions_in
from sonder_policies.emote.model import Model
from sonder_policies.emote.pictures import telling_views
from sonder_policies.explain.samples import fresh_play
from sonder_policies.problem import Problem
from sonder_policies.rng import episode_keys
from sonder_policies.settings import TrainingSettings

MOST_ROUNDS, MOST_PIXELS = 250, 400
FRAME_MILLISECONDS, PAUSE_MILLISECONDS = 160, 1500
BAR_PIXELS = 5


class Episode(NamedTuple):
    gif: bytes
    outcomes: dict[str, float]
    """Empty if the episode outlasted the film."""


def film(run: StoredRun, settings: TrainingSettings, episode: int) -> Episode:
    """One of the episodes on which the seed in `settings` was evaluated."""
    keys = episode_keys(settings.seed, "evaluation", episode + 1)[-1:]
    return film_play(Collector(run.problem, keys, run.learner(settings).actors(1)))


def film_play(
    collector: Collector, rounds: int = MOST_ROUNDS, pixels: int = MOST_PIXELS
) -> Episode:
    """The next `rounds` of a game's one world, or the rest of its episode."""
    task, engine = collector.env.task, collector.env.engine  # type: ignore[attr-defined]
    tile = min(TILE, pixels // max(task.grid.width, task.grid.height))
    moments, finish, outcomes = [engine.snapshots()], engine.finish, {}

    # A step that ends an episode also starts the next, so the ending is drawn from inside it.
    # Where all move at once that is one kernel, and the film stops a round short.
    def watch_and_finish(*arguments: Any) -> None:
        if engine.worlds["terminated"][0] or engine.worlds["truncated"][0]:
            moments.append(engine.snapshots())
        finish(*arguments)

    engine.finish = watch_and_finish
    for _ in range(rounds):
        steps = collector.play(1).steps
        if steps.ended[0, 0]:
            outcomes = dict(zip(task.outcomes, steps.outcome[0, 0].tolist(), strict=True))
            break
        moments.append(engine.snapshots())

    # A long film's frames would take gigabytes, so each is drawn only as it is written.
    def draw(frame: int) -> Array:
        engine.load_snapshots(moments[frame])
        return draw_world(engine, tile=tile)

    milliseconds = FRAME_MILLISECONDS // (1 + engine.simultaneous)
    return Episode(_gif(draw, len(moments) - 1, milliseconds), outcomes)


def sample_views(model: Model, problem: Problem, count: int) -> dict[int, Array]:
    """By seat, some varied views that each other agent had in fresh play."""
    rollout, views = fresh_play(model, problem, "pictures"), {}
    for seat in problem.task.others:
        rows, kept = decisions_in(rollout, seat, moves_only=False)
        seen = rows["observation"][kept]
        views[seat] = telling_views(problem.task.grid, seen[:: 1 + len(seen) // 2048], count)
    return views


def picture_grid(rows: Mapping[str, Sequence[Array]], headings: Sequence[str] = ()) -> Chart:
    """RGB pictures in labelled rows, and under `headings` if there are any."""
    columns = max(1, *map(len, rows.values()))
    with drawing(0.3 + 1.05 * columns, 1.05 * len(rows) + 0.35 * bool(headings)) as chart:
        panels = chart.subplots(len(rows), columns, squeeze=False)
        for axes in panels.flat:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for line, (label, pictures) in zip(panels, rows.items(), strict=True):
            line[0].set_ylabel(label)
            for axes, picture in zip(line, pictures, strict=False):
                axes.imshow(picture, interpolation="none")
        for axes, heading in zip(panels[0], headings, strict=False):
            axes.set_title(heading, fontsize=9)
    return chart


def _gif(draw: Callable[[int], Array], last: int, milliseconds: int) -> bytes:
    """Frames 0 to `last`. A bar beneath them shows how far the episode has come."""

    def barred(done: int) -> Array:
        frame = np.pad(draw(done), [(0, BAR_PIXELS), (0, 0), (0, 0)], constant_values=225)
        frame[-BAR_PIXELS:, : frame.shape[1] * done // max(1, last)] = (0, 114, 178)
        return frame

    # With one palette for all, a frame stores only what changed.
    sample = Image.fromarray(np.vstack([barred(last * part // 8) for part in range(9)]))
    palette = sample.quantize(64, Image.Quantize.MAXCOVERAGE)
    frames = (
        Image.fromarray(barred(done)).quantize(palette=palette, dither=Image.Dither.NONE)
        for done in range(last + 1)
    )
    durations = [milliseconds] * last + [PAUSE_MILLISECONDS]
    buffer = io.BytesIO()
    next(frames).save(
        buffer, "GIF", save_all=True, append_images=frames, duration=durations, loop=0
    )
    return buffer.getvalue()
