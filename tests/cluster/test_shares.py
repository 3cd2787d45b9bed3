import signal

import pytest
import torch

import sonder
from sonder_cluster.driver import run_training
from sonder_cluster.rllib import EmoteConfig
from sonder_cluster.tensorboard import events_folder, read_scalars
from sonder_envs.errors import InputError
from sonder_policies.emote.model import build_model
from sonder_policies.settings import METHODS, TrainingSettings
from sonder_policies.training import train

CONFIG = EmoteConfig().emote("assistive-1", seed=4, seeds=3, rounds=1536, worlds=8, hidden=32)


def test_each_process_trains_as_its_seeds_alone_would_also_across_a_resume(local_ray, tmp_path):
    problem, settings = CONFIG.problem, CONFIG.training_settings

    def interrupt(rounds):
        if rounds >= 512:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        run_training(problem, settings, tmp_path, threads=1, processes=2, on_progress=interrupt)
    seen = []
    model, curves = run_training(
        problem, settings, tmp_path, threads=1, processes=2, on_progress=seen.append
    )
    assert 512 <= seen[0] < 1536
    shares = [
        train(problem, settings.model_copy(update={"seed": seed, "seeds": seeds})).learned()
        for seed, seeds in ((4, 2), (6, 1))
    ]
    expected = {name: torch.cat([share[name] for share in shares]) for name in shares[0]}
    torch.testing.assert_close(model.learned(), expected, rtol=0, atol=0)
    logged = read_scalars(events_folder(tmp_path, settings.method) / "seed-6")["loss/learner"]
    assert [at for at, _ in logged] == curves["rounds"].tolist() == list(range(128, 1537, 128))
    assert [loss for _, loss in logged] == pytest.approx(curves["loss/learner"][:, 2])


@pytest.mark.parametrize("method", sorted(METHODS.keys() - {"reciprocal"}))
def test_every_tensor_can_be_put_together_from_shares(method):
    model = build_model(CONFIG.problem, TrainingSettings(method=method, seeds=11, hidden=32))
    assert {tensor.shape[:1] for tensor in model.state_dict().values()} == {(11,)}


@pytest.mark.parametrize(
    ("options", "message"),
    [({"seeds": 1}, "more than the 1 seeds"), ({"seeds": 2, "env_runners": 1}, "leave out env_r")],
)
def test_processes_that_cannot_be_used_are_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        sonder.train("assistive-1", out=tmp_path / "run", processes=2, **options)
    assert not (tmp_path / "run").exists()
