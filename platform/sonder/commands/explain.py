"""`sonder explain`."""

from typing import Annotated

from typer import Option

import sonder
from sonder.commands.options import Address, OneSeed, Run, Trust
from sonder.terminal import say, show_table


def explain(
    run: Run,
    trajectories: Annotated[
        str | None, Option(metavar="FILE", help="Explain this recorded play, in CSV or NPZ.")
    ] = None,
    agent: Annotated[
        str | None, Option(help="Whom to explain; in a recording, by default the first other.")
    ] = None,
    seed: OneSeed = None,
    trust: Trust = None,
    address: Address = None,
) -> None:
    """Say what a trained learner takes the other agents to value."""
    from sonder.runs.estimates import digits_for

    result = sonder.explain(
        run, trajectories=trajectories, agent=agent, seed=seed, trust=trust or (), address=address
    )
    for name, about in result.agents.items():
        say(f"About {name!r} ({result.game}, {result.method}, seed {result.seed}):\n")
        for sentence in about.sentences:
            say(f"  {sentence}")
        say()
        if not about.moves:
            continue
        predictions = [
            (predictor, f"{found.accuracy:.3f}", f"{found.cross_entropy:.3f}")
            for predictor, found in about.predictions.items()
        ]
        title = f"Predicting {about.moves:,} held-out moves:"
        show_table(["", "Accuracy", "Cross-entropy"], predictions, title)
        digits = digits_for(found.mean for found in about.rewards.values())
        rewards = [
            (
                event,
                f"{found.mean:z.{digits}f}",
                "" if found.low is None else f"{found.low:z.{digits}f} to {found.high:z.{digits}f}",
                f"{found.moves:,}",
                f"{result.own_rewards[event]:.4g}" if event in result.own_rewards else "",
            )
            for event, found in about.rewards.items()
        ]
        title = "Inferred rewards, on the learner's scale:"
        if not about.fits:
            title = "Inferred rewards, which mean little without an analogy that fits:"
        show_table(
            ["Event", "Reward", "95% interval", "Moves", "The learner's own"], rewards, title
        )
        if about.correlation is not None:
            say(f"Inferred and true rewards of a transition correlate at {about.correlation:.2f}.")
