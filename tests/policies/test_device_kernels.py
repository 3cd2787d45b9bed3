"""The GPU's kernels, with the extra `cuda`. Without a GPU they run in Triton's interpreter and
Numba's simulator, on a pretended one."""

import logging
import os

import numpy as np
import pytest
import torch

from pretend_gpu import pretend_gpu
from sonder_policies.agent import Agent
from sonder_policies.collection import on_device
from sonder_policies.collection.evaluation import evaluate
from sonder_policies.collection.on_device import DeviceCollector, check_play, collector_for
from sonder_policies.data.device_rollout import hosted
from sonder_policies.emote.model import build_model
from sonder_policies.learners.backends.cuda import actors, network, trial
from sonder_policies.learners.backends.cuda.epochs import check_epochs
from sonder_policies.learners.backends.cuda.fused import check_updates
from sonder_policies.learners.backends.cuda.fused_adam import FusedAdam
from sonder_policies.learners.backends.cuda.storage import DeviceAdam
from sonder_policies.learners.dqn import DQNLearner
from sonder_policies.learners.ppo import PPOLearner
from sonder_policies.settings import TrainingSettings
from sonder_policies.values import seat_model, seat_population
from sonder_policies.values.decisions import choices_in, watch
from sonder_policies.values.measurement import SeatJudge
from sonder_policies.values.seat_model import Events, SeatModel
from sonder_policies.values.seat_population import SeatPopulation, check_seats

pytestmark = pytest.mark.extras

HAS_GPU = torch.cuda.is_available()
TINY = {
    **{"device": "cuda" if HAS_GPU else "cpu-torch", "seeds": 2, "worlds": 4, "rollout": 4},
    **{"rounds": 48, "hidden": 32, "batch": 16, "replays": 2.0, "replay": 40, "target_every": 32},
    **{"epochs": 1, "minibatches": 2, "episodes": 2},
}
# bfloat16 must stay well inside the checks' tolerance, or right kernels would be refused.
MOST_ROUNDING = 0.07
PPO = {"algorithm": "ppo"}


@pytest.fixture
def device(monkeypatch):
    if HAS_GPU:
        yield torch.device("cuda")
    else:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
        with pretend_gpu(monkeypatch) as pretended:
            yield pretended


@pytest.fixture
def short_seats(monkeypatch):
    for module in (seat_model, seat_population):
        monkeypatch.setattr(module, "ROLLOUT", 6)
        monkeypatch.setattr(module, "WORLDS", 8)
    for name, value in {"BATCH": 40, "UPDATES": 0.4}.items():
        monkeypatch.setattr(seat_model, name, value)


def short(problem, game):
    """The interpreter is slow, so a wide view is narrowed."""
    longest = f"max_rounds = {problem(game).game.file.max_rounds}", "max_rounds = 9"
    return problem(game, longest, (f"view = {problem(game).game.file.view}", "view = 5"))


def tiny(**changes):
    return TrainingSettings(**TINY | changes)


@pytest.mark.parametrize("sizes", [{"hidden": 128, "batch": 128}, {"batch": 48}])
def test_a_dqn_updates_as_in_plain_torch(problem, device, sizes):
    gaps = check_updates(DQNLearner, problem().task, tiny(method="selfish", **sizes), device)
    assert 0 < max(gaps.values()) < MOST_ROUNDING


@pytest.mark.parametrize(
    ("game", "together", "hidden"), [("harvest", 7, 96), ("assistive-1", 1, 32)]
)
def test_ppo_updates_as_in_plain_torch(problem, device, game, together, hidden):
    settings = tiny(method="selfish", hidden=hidden, **PPO)
    gaps = check_epochs(PPOLearner, short(problem, game).task, settings, together, device)
    assert 0 < max(gaps.values()) < MOST_ROUNDING


def test_a_seat_model_updates_as_in_plain_torch(problem, device, short_seats):
    gaps = check_seats(problem(), 1, [0, 1, 2, 3], device)
    assert 0 < max(gaps.values()) < MOST_ROUNDING


@pytest.mark.parametrize(
    ("game", "changes"),
    [
        ("adversarial-1", {}),
        ("three-agents", {}),
        ("assistive-2", PPO),
        ("clean-up", PPO | {"method": "selfish"}),
        ("harvest", PPO | {"share_network": False}),
        ("coins", PPO | {"method": "reciprocal"}),
    ],
)
def test_a_game_plays_as_on_the_host(problem, device, monkeypatch, game, changes):
    monkeypatch.setattr(on_device, "LONGEST_CHECK", 64)
    settings = tiny(worlds=32, replay=128, **changes)
    assert "moves.action" in check_play(problem(game), settings, device)


def run(problem, settings, saved=None, save_at=None):
    """Returns the model's tensors and the figures at the end, and the checkpoint."""
    agent = Agent(model := build_model(problem, settings))
    collector = collector_for(problem, agent.learner)
    assert isinstance(collector, DeviceCollector)
    if saved:
        model.load_state_dict(saved[0])
        agent.set_state(saved[1])
        collector.set_state(saved[2])
    while not agent.clock.finished:
        if agent.clock.rounds == save_at:
            saved = tensors_of(model), agent.get_state(), collector.get_state()
        agent.update(collector.collect(agent.clock.rounds))
    figures = agent.report() | {"outcomes": evaluate(agent.learner, problem, settings.episodes)}
    return (tensors_of(model), figures), saved


def tensors_of(model):
    return {name: each.to("cpu", copy=True) for name, each in model.state_dict().items()}


@pytest.fixture
def unchecked(monkeypatch):
    """The checks have tests of their own."""
    for module in ("fused", "epochs"):
        monkeypatch.setattr(f"{trial.__package__}.{module}.passes", lambda *_: True)
    for module in (on_device, seat_population):
        monkeypatch.setattr(module, "passes", lambda *_: True)


@pytest.mark.parametrize(
    ("game", "changes"),
    [
        ("adversarial-1", {"method": "selfish"}),
        ("adversarial-1", {"seat_rounds": 96}),
        ("clean-up", PPO),
        ("coins", PPO | {"method": "reciprocal"}),
    ],
)
def test_a_run_resumes_exactly(problem, device, unchecked, short_seats, game, changes):
    arguments = short(problem, game), tiny(**changes)
    (weights, figures), saved = run(*arguments, save_at=16)
    (again, figures_again), _ = run(*arguments, saved)
    torch.testing.assert_close(again, weights, rtol=0, atol=0)
    np.testing.assert_equal(figures_again, figures)
    assert any(
        not torch.equal(weights[name], saved[0][name]) for name in weights if "first" in name
    )


@pytest.mark.parametrize(
    ("game", "changes"),
    [
        ("three-agents", {}),
        ("adversarial-1", {"method": "analogy"}),
        ("adversarial-1", PPO | {"method": "oracle"}),
        ("clean-up", PPO),
        ("coins", PPO | {"method": "svo"}),
    ],
)
def test_a_rollout_teaches_the_same_on_the_device_and_on_the_host(
    problem, device, unchecked, game, changes
):
    game, settings = short(problem, game), tiny(**changes)
    ours, host = (Agent(build_model(game, settings)) for _ in range(2))
    collector = collector_for(game, ours.learner)
    while not ours.clock.finished:
        rollout = collector.collect(ours.clock.rounds)
        ours.update(rollout)
        host.update(hosted(rollout))
    torch.testing.assert_close(tensors_of(ours.model), tensors_of(host.model), rtol=1e-3, atol=1e-4)
    torch.testing.assert_close(ours.report(), host.report(), rtol=1e-3, atol=1e-4, equal_nan=True)


def test_seeds_that_met_different_events_each_get_their_own_heads(problem, device, short_seats):
    def model(seed, columns):
        ones = np.ones(len(columns))
        return SeatModel(
            problem().task, 1, Events(np.array(columns), ones, ones > 0, ones), 96, seed
        )

    alone, beside = model(0, [1, 3]), model(0, [1, 3])
    for models in ([alone], [model(1, [0, 1, 2]), beside]):
        list(SeatPopulation(problem(), models, device).learning())
    for before, ours, theirs in zip(
        *(m.network.weights() for m in (model(0, [1, 3]), alone, beside)), strict=True
    ):
        assert (ours - theirs).norm() < 0.05 * (ours - before).norm()


def test_a_population_learns_the_outlook_that_a_seat_model_learns_alone(problem):
    """Without a GPU it learns in plain torch, since the interpreter would take hours."""
    game, device = problem("assistive-1"), torch.device("cuda" if HAS_GPU else "cpu")
    judges = [SeatJudge(game, 1, lambda _: {}, seed, 20_000) for seed in (0, 0, 1)]
    moves = choices_in(watch(game, lambda _: {}, 2), 1, 300)
    for judge in judges[1:]:
        list(judge.learning())
    adam = FusedAdam if HAS_GPU else DeviceAdam
    list(SeatPopulation(game, [judges[0].model], device, adam).learning())
    ours, host, another = (
        judge.model.outlook(moves["observation"])[moves["legal"]] for judge in judges
    )
    apart, between_seeds = np.linalg.norm(ours - host), np.linalg.norm(another - host)
    assert apart < 1.3 * between_seeds < 0.7 * np.linalg.norm(host)


def test_a_population_descends_the_seat_models_own_gradient(problem):
    game = problem("assistive-1")
    model = SeatJudge(game, 1, lambda _: {}, 0, 2048).model
    population = SeatPopulation(game, [model], torch.device("cpu"), DeviceAdam)
    population.play(0)
    count = int(population.added)
    slots = (population._to_sample(0, seat_model.BATCH)[0] * count).long()
    squares = population.replay["amounts"][0, :count].square().sum(0).numpy()
    batch = {name: each[:, slots] for name, each in population.replay.items()}
    wanted = model.gradients(batch, seat_model.rarity(squares, count), np.random.default_rng(0))
    population.update(0, 1)
    for weight, gradient in zip(population.module.weights(), wanted, strict=True):
        mean = population.optimizer.state[weight]["moments"][0]
        assert (10 * mean.view_as(gradient) - gradient).norm() < 1e-4 * gradient.norm()


def test_wrong_kernels_leave_the_run_to_the_reference(problem, device, monkeypatch, caplog):
    descend, choose = network.FusedNetwork._descend, actors.epsilon_greedy
    monkeypatch.setattr(
        network.FusedNetwork, "_descend", lambda self, bits, *rest: descend(self, bits ^ 1, *rest)
    )
    monkeypatch.setattr(actors, "epsilon_greedy", lambda w, q, *rest: choose(w, -q, *rest))
    for algorithm, kind in (("ppo", "DeviceEpochs"), ("dqn", "DeviceTrainer")):
        agent = Agent(build_model(problem(), tiny(method="selfish", algorithm=algorithm)))
        assert type(agent.learner.trainer).__name__ == kind
    collector = collector_for(problem(), agent.learner)
    assert not isinstance(collector, DeviceCollector)
    agent.update(collector.collect(0))
    warnings = [each.getMessage() for each in caplog.records if each.levelno == logging.WARNING]
    assert ["off the reference" in each for each in warnings] == [True] * 3


def test_under_auto_a_check_passes_in_another_process_and_then_in_this_one(problem):
    arguments = problem(), tiny(method="selfish", rollout=64, replay=256), torch.device("cpu")
    assert trial.passes("the game", tiny(device="auto"), check_play, *arguments)


def test_the_extra_imports_with_the_bindings_that_it_declares():
    from numba import cuda

    assert cuda.implementation == "NVIDIA"


def test_under_auto_a_check_that_kills_its_process_does_not_end_the_run(caplog):
    assert not trial.passes("a test", tiny(device="auto"), os._exit, 7)
    assert "status 7" in caplog.text
