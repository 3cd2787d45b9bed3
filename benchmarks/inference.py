"""`analogy` with its defaults beyond the four games: other behaviour, layouts and environments.

    python benchmarks/inference.py DIR [CASE...]

It keeps its runs in DIR, and skips those that are finished. `foraging` and `particles` need
`pip install lbforaging mpe2`.
"""

import argparse
import sys
from pathlib import Path

import sonder
import sonder_envs
from sonder.runs.estimates import format_estimate
from sonder.training.result import TrainingResult
from sonder_cluster.startup import ray_session
from sonder_envs.games.recordings import Episode, write_recording

EXAMPLES = Path(__file__).parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))

# No default was tuned on these seeds.
SEED, SEEDS = 2000, 3
PELLETS = "It treats yellow pellets as I treat red ones."
PETTINGZOO = {
    "foraging": ("player_0", {"player_1": "foraging:nearest_food"}),
    "particles": ("agent_0", {"agent_1": "particles:nearest_landmark"}),
}
VARIANTS = {
    "ignores": ("assistive-1", {'"forager"': '"random"'}),
    "rival": ("assistive-1", {'"forager"': '"forager"\neats = ["learner"]'}),
    "fearless": ("adversarial-1", {'"hunter"': '"hunter"\nflees = false'}),
    "competing": ("three-agents", {}),
    "cooperating": ("three-agents", {"-0.25": "0.25"}),
    "network": ("assistive-1", {'"forager"': '"selfish"', "noise = 0.2": ""}),
}
LAYOUTS = ("courtyard", "pillars")


def trained(folder, name, game, **options):
    if (folder / name / "summary.json").exists():
        return TrainingResult.read(folder / name)
    options = {"method": "analogy", "seed": SEED, "seeds": SEEDS, "progress": False} | options
    return sonder.train(game, out=folder / name, **options)


def show(result, trust=()):
    for run in filter(None, (result, result.baseline)):
        print(
            f"  {run.method}:", *(f"{k} {format_estimate(v, 3)};" for k, v in run.metrics.items())
        )
    for agent, events in result.acted_on.items():
        print(f"  {agent}:", *(f"{event} {format_estimate(v)};" for event, v in events.items()))
    for seed in result.seeds:
        for agent, about in sonder.explain(result.path, seed=seed, trust=trust).agents.items():
            scores = [f"{name} {found.accuracy:.2f};" for name, found in about.predictions.items()]
            if about.correlation is not None:
                scores.append(f"correlation {about.correlation:.2f};")
            print(f"  seed {seed}, {agent}:", *scores, *about.sentences, flush=True)


def variant(folder, name):
    game, changes = VARIANTS[name]
    if name == "network":
        trained(folder, "selfish", game, method="selfish", seeds=1)
    text = sonder_envs.load_game(game).text
    for old, new in changes.items():
        text = text.replace(old, new)
    (file := folder / f"{name}.toml").write_text(text)
    show(trained(folder, name, file))


def recordings(folder, tries=10):
    """How often the pellet analogy is found, for each number of recorded episodes."""
    judge = trained(folder, "judge", "assistive-2", seeds=1)
    policy, env = sonder.load(judge.path), sonder_envs.env("assistive-2")

    def episode(seed):
        env.reset(seed=seed)
        policy.reset()
        actions = []
        for agent in env.agent_iter():
            seen, _, terminated, truncated, _ = env.last()
            if terminated or truncated:
                return Episode(seed, actions)
            actions.append(policy.act(seen) if agent == "learner" else env.scripted_action(agent))
            env.step(actions[-1])

    for count in (3, 5, 10, 20):
        found = 0
        for first in range(0, 100 * tries, 100):
            file = folder / "recording.npz"
            write_recording(file, env.game, map(episode, range(first, first + count)))
            found += (
                PELLETS in sonder.explain(judge.path, trajectories=file).agents["other"].sentences
            )
        print(f"  {count} episodes: found in {found} of {tries} recordings", flush=True)


def main():
    cases = [*VARIANTS, *LAYOUTS, *PETTINGZOO, "recordings"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("cases", nargs="*", default=cases, help=", ".join(cases))
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    with ray_session():
        for name in options.cases:
            print(name, flush=True)
            if name in VARIANTS:
                variant(options.folder, name)
            elif name in LAYOUTS:
                show(trained(options.folder, name, EXAMPLES / f"games/{name}.toml", baseline=True))
            elif name in PETTINGZOO:
                function, (learner, others) = f"{name}:environment", PETTINGZOO[name]
                run = trained(
                    options.folder, name, function, learner=learner, others=others, seeds=1
                )
                show(run, trust=[function, *others.values()])
            else:
                recordings(options.folder)


if __name__ == "__main__":
    main()
