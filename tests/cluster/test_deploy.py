import json
import os
import subprocess
import zipfile
from pathlib import Path

import pytest
from ray._private.runtime_env.packaging import _zip_files

ROOT = Path(__file__).parents[2]


def with_commands(folder, **scripts):
    """An environment in which each of these commands is a line of shell."""
    folder.mkdir()
    for name, line in scripts.items():
        (path := folder / name.replace("_", "-")).write_text(f"#!/bin/sh\n{line}\n")
        path.chmod(0o755)
    kept = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "TORCH")}
    return kept | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}


def test_a_job_uploads_only_the_runs_that_its_files_name(tmp_path):
    study = tmp_path / "my study"
    run = json.dumps({"format": 1, "command": "train"})
    files = {
        "sweep.toml": 'others.bob = "runs/bob"',
        "ppo/config.json": "{}",
        "ppo/checkpoints/a": "",
    }
    files |= {"runs/bob/config.json": run, "runs/bob/weights.safetensors": ""}
    left_out = {"runs/bob/checkpoints/1": "", "runs/old [2]/config.json": run, "env/pyvenv.cfg": ""}
    for name, text in (files | left_out).items():
        (study / name).parent.mkdir(parents=True, exist_ok=True)
        (study / name).write_text(text)
    command = [ROOT / "cluster/deploy/job.sh", study / "sweep.toml", "out"]
    environment = with_commands(tmp_path / "bin", ray='printf "%s\\n" "$@"')
    words = subprocess.check_output(command, env=environment, text=True).splitlines()
    excludes = json.loads(words[words.index("--runtime-env-json") + 1])["excludes"]
    _zip_files(str(study), excludes, str(tmp_path / "upload.zip"), include_gitignore=True)
    with zipfile.ZipFile(tmp_path / "upload.zip") as upload:
        assert {name for name in upload.namelist() if not name.endswith("/")} == set(files)


@pytest.mark.parametrize(
    ("system", "gpu", "cpu_build"),
    [("Linux", "false", True), ("Linux", "true", False), ("Darwin", "false", False)],
)
def test_make_avoids_cuda_only_where_it_would_come_and_be_useless(tmp_path, system, gpu, cpu_build):
    for name in ("Makefile", "constraints.txt", "pyproject.toml"):
        (tmp_path / name).write_text((ROOT / name).read_text())
    environment = with_commands(tmp_path / "bin", uname=f"echo {system}", nvidia_smi=gpu)
    plan = subprocess.check_output(["make", "-n", "demo"], cwd=tmp_path, env=environment, text=True)
    assert ("+cpu" in plan.partition("--editable")[0]) == cpu_build
