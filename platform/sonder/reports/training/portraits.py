"""The costly part of a report: what one seed makes of the others, and how it plays."""

from collections.abc import Sequence
from typing import Any

from sonder.reports.charts import Picture, inline_image
from sonder.reports.training import episodes
from sonder.training.explanation import prediction_table
from sonder.training.sentences import sentences, status_meaning
from sonder.training.stored import StoredRun
from sonder_envs.games.drawing import legend
from sonder_envs.games.game import Game
from sonder_policies.emote.pictures import view_pairs
from sonder_policies.explain.findings import examine_fresh_play
from sonder_policies.registry import imagines
from sonder_policies.threads import use_threads

VIEWS, EPISODES = 4, 3
WORDS = {
    "win": ("did not win", "won"),
    "door": ("left the door shut", "opened the door"),
    "harm": ("harmed no one", "harmed another"),
}


def closer_look(run: StoredRun, label: str, name: str) -> dict[str, Any]:
    """Of a game's run, by its first seed. What needs untrusted code is left out."""
    use_threads(1)
    settings = run.settings_for(None)
    to_play = run.untrusted(*run.problem.code, settings.algorithm)
    to_explain = to_play + run.untrusted(settings.imagination, settings.inference)
    explains = imagines(run.problem.task, settings)
    key = legend(run.problem.game)
    filmed = range(0 if to_play else min(EPISODES, settings.episodes))
    return {
        "label": label,
        "seed": settings.seed,
        "key": _key(run.problem.game),
        "status": status_meaning(run.problem),
        "untrusted": to_explain if explains else to_play,
        "others": _others(run, name) if explains and not to_explain else [],
        "episodes": [_episode(episodes.film(run, settings, index), key) for index in filmed],
    }


def _key(game: Game) -> str:
    if game.has_team:
        return "Each agent is a triangle of its own colour."
    pellets = " Pellets have their owner's colour, and the button is green."
    return "The learner is the red triangle." + pellets * game.has_pellets()


def _others(run: StoredRun, name: str) -> list[dict[str, Any]] | None:
    """None if some other agent was never seen to move."""
    problem, model = run.problem, run.model(run.settings_for(None))
    assert model.emote is not None
    views = episodes.sample_views(model, problem, VIEWS)
    if not all(map(len, views.values())):
        return None
    findings, others = examine_fresh_play(model, problem), []
    for (agent, found), imagination in zip(findings.items(), model.emote, strict=True):
        seen = views[imagination.seat]
        pairs = view_pairs(problem, imagination, seen) if imagination.imagines else []
        nats = run.summary["cross_entropy"].get(agent, {})
        others.append(
            {
                "name": agent,
                "sentences": sentences(found, problem.task, imagination.imagines, nats),
                "moves": found.moves,
                "predictions": prediction_table(found.predictions, f"{name}: predicting {agent}"),
                "views": _views(pairs, f"{name}-empathetic-states-{agent}") if pairs else None,
            }
        )
    return others


def _views(pairs: Sequence[Any], name: str) -> Picture:
    rows = dict(zip(("its view", "imagined"), zip(*pairs, strict=True), strict=True))
    return Picture(name, episodes.picture_grid(rows), "Views above their empathetic states")


def _episode(episode: episodes.Episode, key: str) -> dict[str, str]:
    outcomes = episode.outcomes
    caption = f"Its first {episodes.MOST_ROUNDS} rounds."
    if outcomes:
        deeds = " and ".join(WORDS[n][bool(outcomes[n])] for n in WORDS if n in outcomes)
        caption = f"It {deeds}, in {outcomes['rounds']:g} rounds." if deeds else "A whole episode."
    caption = f"{caption} {key}".strip()
    return {"source": inline_image(episode.gif, "image/gif"), "caption": caption}
