"""The GPU's path. Without a GPU it runs on the CPU, and its graphs on a stand-in."""

from unittest.mock import Mock

import pytest
import torch
from torch.utils._pytree import tree_leaves

from pretend_gpu import Graph, use_graphs
from sonder_envs.errors import InputError
from sonder_policies.agent import Agent
from sonder_policies.collection.exploration import TrainingCollector
from sonder_policies.emote.model import build_model
from sonder_policies.learners import dqn
from sonder_policies.learners.backends.cuda import availability, trial
from sonder_policies.learners.backends.cuda.availability import choose_device
from sonder_policies.learners.backends.cuda.graphs import Graphs
from sonder_policies.settings import TrainingSettings
from sonder_policies.training import train

# Six minibatches a rollout make chunks of two sizes.
SHORT = {"rounds": 3072, "hidden": 32, "seeds": 2, "replays": 1.5, "target_every": 1024}
needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
DEVICES = ["cpu-torch", pytest.param("cuda-torch", marks=needs_gpu)]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ["selfish", "analogy"])
def test_a_device_learns_what_the_kernels_learn(problem, device, method):
    models = [
        train(problem(), TrainingSettings(method=method, device=name, **SHORT))
        for name in (device, "cpu")
    ]
    assert [model.learner.online.dense for model in models] == [True, False]
    untrained = build_model(problem(), models[0].settings).learner.online.second
    ours, kernels = (model.learner.online.second.cpu() for model in models)
    assert (ours - kernels).norm() < 0.02 * (kernels - untrained).norm()


@pytest.mark.parametrize("device", DEVICES)
def test_a_team_learns_in_a_graph_what_it_learns_in_the_kernels(problem, device, monkeypatch):
    if device == "cpu-torch":
        use_graphs(monkeypatch)
    sizes = {"seeds": 2, "worlds": 4, "rollout": 8, "rounds": 64, "hidden": 32, "minibatches": 3}
    settings = TrainingSettings(method="selfish", algorithm="ppo", device="cpu", **sizes)
    game = problem("coins")
    ours = train(game, settings.model_copy(update={"device": device})).cpu().learner
    kernels, untrained = train(game, settings).learner, build_model(game, settings).learner
    assert ours.online.body.dense
    for mine, theirs, first in zip(
        *(m.parameters() for m in (ours, kernels, untrained)), strict=True
    ):
        assert (mine - theirs).norm() < 0.02 * (theirs - first).norm()


def test_graphs_give_the_same_bits_also_after_a_checkpoint_is_loaded(problem, monkeypatch):
    graphs = use_graphs(monkeypatch)
    settings = TrainingSettings(method="selfish", device="cpu-torch", **SHORT)

    def weights(captures):
        model = build_model(problem(), settings)
        agent, collector = Agent(model), TrainingCollector(problem(), model.learner)
        monkeypatch.setattr(f"{Graphs.__module__}.records_graphs", lambda _: captures)
        while not agent.clock.finished:
            if agent.clock.rounds == 2048:
                agent.set_state(agent.get_state())
            agent.update(collector.collect(agent.clock.rounds))
        return model.state_dict(), agent.report()["loss/learner"]

    torch.testing.assert_close(weights(True), weights(False), rtol=0, atol=0)
    assert len(graphs) == 4


def test_a_step_uses_no_tensor_of_the_host(problem, monkeypatch):
    monkeypatch.setattr(torch, "_fused_adam_", adam := Mock())  # The meta device lacks it.
    settings = TrainingSettings(method="selfish", **SHORT)
    model = build_model(problem(), settings)
    rollout = TrainingCollector(problem(), model.learner).collect(0)
    monkeypatch.setattr(dqn, "choose_device", lambda *_: torch.device("meta"))
    Agent(model).observe(rollout)
    trainer, slots = model.learner.trainer, torch.zeros(2, 512, dtype=int, device="meta")
    trainer.optimizer.prepare()
    trainer._chunk(slots)
    with Graph() as graph:
        trainer._chunk(slots)
    used = tree_leaves([graph.calls, adam.call_args.args, adam.call_args.kwargs])
    tensors = [each for each in used if isinstance(each, torch.Tensor)]
    assert {tensor.device.type for tensor in tensors} == {"meta"}


@pytest.mark.parametrize(
    ("device", "seeds", "free", "chosen"),
    [
        ("auto", 256, 2**36, "cuda"),
        ("auto", 3, 2**36, None),
        ("auto", 256, 2**30, None),
        ("auto", 256, 0, None),
        ("cpu", 256, 2**36, None),
        ("cuda", 1, 2**36, "cuda"),
        ("cuda", 256, 2**30, "1.0 GB are free"),
        ("cuda", 1, 0, "finds no CUDA GPU"),
    ],
)
def test_a_gpu_is_chosen_where_it_pays_and_fits(problem, monkeypatch, device, seeds, free, chosen):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: free > 0)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (free, free))
    monkeypatch.setattr(availability, "_compute_on", lambda device: None)
    monkeypatch.setattr("numba.get_num_threads", lambda: 8)
    arguments = problem().task, TrainingSettings(device=device, seeds=seeds)
    if chosen in ("cuda", None):
        assert choose_device(*arguments) == (chosen and torch.device(chosen))
    else:
        with pytest.raises(InputError, match=chosen):
            choose_device(*arguments)


@pytest.fixture
def card(monkeypatch):
    """A GPU that torch reports as available, and whose tensors are really the CPU's."""
    ones = torch.ones
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda: (2**36, 2**36))
    monkeypatch.setattr(torch, "ones", lambda *sizes, device=None, **rest: ones(*sizes, **rest))
    monkeypatch.setattr("numba.get_num_threads", lambda: 2)
    availability._warn_once.cache_clear()


@pytest.mark.parametrize(
    ("step", "error"),
    [
        ("torch.ones", RuntimeError("CUDA error: no kernel image is available\nAdvice.")),
        ("torch.Tensor.__matmul__", RuntimeError("CUBLAS_STATUS_ARCH_MISMATCH")),
        ("torch.Tensor.item", RuntimeError("an illegal instruction was encountered")),
        ("torch.cuda.empty_cache", torch.cuda.DeferredCudaCallError("failed lazily")),
        ("torch.cuda.mem_get_info", RuntimeError("device is busy")),
    ],
)
def test_a_gpu_that_cannot_compute_is_left_alone(problem, card, monkeypatch, caplog, step, error):
    task, reason = problem().task, str(error).splitlines()[0]
    assert choose_device(task, TrainingSettings(seeds=16)) == torch.device("cuda")
    monkeypatch.setattr(step, Mock(side_effect=error))
    for _ in range(2):
        assert choose_device(task, TrainingSettings(seeds=16)) is None
    assert caplog.text.count(reason) == 1
    for device in ("cuda", "cuda-torch"):
        with pytest.raises(InputError, match=f"cannot compute on this GPU: {reason}$"):
            choose_device(task, TrainingSettings(device=device))


@pytest.mark.parametrize("device", ["auto", "cuda"])
@pytest.mark.parametrize(("capability", "wanted"), [((7, 5), False), ((8, 0), True)])
def test_the_kernels_need_a_card_with_bfloat16(monkeypatch, device, capability, wanted):
    monkeypatch.setattr(trial, "find_spec", lambda name: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    settings = TrainingSettings(device=device, seeds=256)
    assert trial.wants_kernels(settings, torch.device("cuda")) == wanted


@pytest.mark.parametrize("device", ["auto", "cuda"])
def test_an_extra_that_fails_on_import_only_costs_its_kernels(
    tmp_path, monkeypatch, caplog, device
):
    (tmp_path / "broken_extra.py").write_text("raise ImportError('needs cuda-bindings 13.5')")
    monkeypatch.syspath_prepend(tmp_path)
    assert not trial.passes("a test", TrainingSettings(device=device), __import__, "broken_extra")
    assert "needs cuda-bindings 13.5" in caplog.text
