"""Ray Tune searches EMOTE's learning rate, and ASHA stops the trials that fall behind."""

from pathlib import Path

from ray import tune
from ray.tune.schedulers import ASHAScheduler

from sonder_cluster.rllib import EmoteConfig
from sonder_cluster.startup import start_ray


def search(config, rates, folder, metric="episodes/return/learner", mode="max", at_once=None):
    start_ray()  # Before Tune, which would start a Ray that contacts outside hosts.
    rounds = config.training_settings.total_rounds
    asha = ASHAScheduler("rounds", max_t=rounds, grace_period=rounds // 4, reduction_factor=2)
    return tune.Tuner(
        config.algo_class,
        param_space=config.training(lr=tune.grid_search(rates)),
        tune_config=tune.TuneConfig(
            metric=metric, mode=mode, scheduler=asha, max_concurrent_trials=at_once
        ),
        run_config=tune.RunConfig(storage_path=str(Path(folder).absolute()), verbose=0),
    ).fit()


if __name__ == "__main__":
    config = EmoteConfig().emote("assistive-1", method="selfish", rounds=200_000)
    for trial in search(config, [2e-3, 5e-4, 1e-5, 1e-6], "runs/tune"):
        rate, last = trial.config["lr"], trial.metrics
        print(f"lr {rate:g}: {last['rounds']} rounds, return {last['episodes/return/learner']:.0f}")
