"""Makes format-1/rllib.tar.xz. Run it with Sonder 0.1.0, and with this folder on PYTHONPATH."""

import os
import sys
import tarfile
import tempfile
from pathlib import Path

from make_format_1 import LANES, anonymous
from sonder.emote.config import resolve

from sonder_cluster.rllib import EmoteConfig
from sonder_envs import load_game

SMALL = {"rounds": 1024, "worlds": 8, "hidden": 32, "batch": 32, "replay": 128}
SMALL |= {"search_every": 512, "target_every": 256}


def save(name, config):
    algorithm = config.build_algo()
    while algorithm.train()["rounds"] < 640:
        pass
    algorithm.save_to_path(Path("rllib", name).absolute())
    algorithm.stop()


def main(target):
    with tarfile.open(target / "finished.tar.xz") as archive:
        archive.extractall(filter="data")
    Path("beside.toml").write_text(load_game("assistive-1").text.replace("forager", "finished"))
    beside = resolve("beside.toml", {}).problem
    frozen = {"other": beside.frozen["other"].model_copy(update={"source": "finished"})}
    beside = beside.model_copy(update={"frozen": frozen})
    # 0.1.0 ignored these two, so a resume must too.
    save("game", EmoteConfig().emote(beside, **SMALL).training(lr=0.5, num_epochs=3))
    lanes = resolve("lanes:Lanes", LANES).problem
    save("outside", EmoteConfig().emote(lanes, method="sympathy", **SMALL))
    with tarfile.open(target / "rllib.tar.xz", "w:xz") as archive:
        archive.add("rllib", filter=anonymous)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(target)
