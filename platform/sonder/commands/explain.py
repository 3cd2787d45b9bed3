"""`sonder explain`."""

import sonder
from sonder.commands.options import Address, OneSeed, Run, Trust


def explain(run: Run, seed: OneSeed = None, trust: Trust = None, address: Address = None) -> None:
    """Say what a trained learner takes the other agents to value."""
    from sonder.terminal import say, show_table

    result = sonder.explain(run, seed=seed, trust=trust or (), address=address)
    for name, agent in result.agents.items():
        say(f"About {name!r} ({result.game}, {result.method}, seed {result.seed}):\n")
        for sentence in agent.sentences:
            say(f"  {sentence}")
        say()
        predictions = [
            (predictor, f"{found.accuracy:.3f}", f"{found.cross_entropy:.3f}")
            for predictor, found in agent.predictions.items()
        ]
        title = f"Predicting {agent.moves:,} held-out moves:"
        show_table(["", "Accuracy", "Cross-entropy"], predictions, title)
        rewards = [
            (
                event,
                f"{found.mean:z.1f}",
                "" if found.low is None else f"{found.low:z.1f} to {found.high:z.1f}",
                f"{found.moves:,}",
                f"{result.own_rewards[event]:g}" if event in result.own_rewards else "",
            )
            for event, found in agent.rewards.items()
        ]
        title = "Inferred rewards, on the learner's scale:"
        if agent.fits is False:
            title = "Inferred rewards, which mean little without an analogy that fits:"
        show_table(
            ["Event", "Reward", "95% interval", "Moves", "The learner's own"], rewards, title
        )
