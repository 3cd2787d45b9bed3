"""What an agent values, in plain words, and the page of `sonder infer`."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sonder.reports.charts import Picture, dot_plot
from sonder.reports.colours import COLOURS, FAINT
from sonder.reports.html import Page, render_page
from sonder.runs.columns import rewards_table
from sonder.runs.metrics import EVENTS
from sonder.runs.rewards import stated
from sonder_policies.values.verdicts import listed

ROWS_IN_A_CHART = 30
BASES = {
    "measured": "Measured from its moves",
    "assumed": "Only assumed, from the learner's own rewards",
    "unknown": "Cannot tell",
}


def in_plain_words(sentences: Sequence[str], events: Sequence[str]) -> list[str]:
    """With what a game's built-in events mean, in place of their names."""
    # A user's name may hold a built-in one, so the longest match is taken.
    names = "|".join(map(re.escape, sorted(events, key=len, reverse=True)))
    pattern = re.compile(rf"(?<![\w-])({names})(?![\w-])")
    return [pattern.sub(lambda name: EVENTS.get(name[0], name[0]), each) for each in sentences]


def how_sure(rewards: Mapping[str, Any], nats: Mapping[str, float]) -> str:
    """Which rewards rest on what, and how well they predict the agent."""
    by_basis = {basis: [n for n, r in rewards.items() if r["basis"] == basis] for basis in BASES}
    said = [f"{BASES[basis]}: {listed(names)}." for basis, names in by_basis.items() if names]
    if by_basis["measured"] and {"model", "chance"} <= nats.keys():
        model, chance = (math.exp(-max(nats[name], 0)) for name in ("model", "chance"))
        said.append(
            f"These rewards give the move that it made a typical probability of {model:.0%}, "
            f"where guessing gives {chance:.0%}."
        )
    return " ".join(said)


def render_report(config: Mapping[str, Any], summary: Mapping[str, Any]) -> Page:
    agents, more = [], []
    for name, found in summary["inferred_rewards"].items():
        rewards = stated(found, summary["fit"][name])
        events = sorted(rewards, key=lambda event: -abs(rewards[event]["mean"]))
        known = [event for event in events if rewards[event]["basis"] != "unknown"]
        pictures = _pictures(name, {event: rewards[event] for event in known})
        agents.append(
            {
                "name": name,
                "decisions": summary["decisions"][name],
                "sentences": in_plain_words(summary["sentences"][name], events),
                "sure": how_sure(rewards, summary["cross_entropy"][name]),
                "picture": next(pictures, None),
                "table": rewards_table({"Reward": rewards}, {}, known, f"rewards of {name}"),
                "stretches": [
                    " ".join(in_plain_words(each["sentences"], events))
                    for each in summary["stretches"].get(name, ())
                ],
            }
        )
        more.append(pictures)
    place = config.get("game") or config.get("trajectories")
    page = render_page("values.html", place=place, agents=agents, drawn=ROWS_IN_A_CHART)
    page.overflow = (picture for pictures in more for picture in pictures)
    return page


def _pictures(agent: str, rewards: Mapping[str, Any]) -> Iterator[Picture]:
    rows = [(event, reward, COLOURS[0]) for event, reward in rewards.items()]
    for first in range(0, len(rows), ROWS_IN_A_CHART):
        chart = dot_plot(rows[first : first + ROWS_IN_A_CHART], "reward", f"rewards of {agent}")
        chart.axes[0].axvline(0, color=FAINT, lw=0.6)
        yield Picture(f"rewards-{agent}", chart, f"The rewards of {agent}, with their intervals")
