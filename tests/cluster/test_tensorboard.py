import subprocess
import sys
from unittest.mock import Mock, call

import numpy as np
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from sonder_cluster.tensorboard import EventWriter, events_folder, read_scalars


def write_steps(folder, steps, keep_through=None):
    with EventWriter(folder, keep_through) as writer:
        for step in steps:
            writer.scalars(step, {"win": step / 2})


def test_tensorboard_reads_scalars_images_and_text(tmp_path):
    with EventWriter(tmp_path) as writer:
        writer.scalars(5, {"win": 0.25})
        writer.image(5, "view", np.zeros((4, 6, 3), np.uint8))
        writer.text(5, "analogy", "*yellow* as red")
        reader = EventAccumulator(str(tmp_path)).Reload()
    assert reader.Tensors("win")[0].tensor_proto.float_val == [0.25]
    width, height, png = reader.Tensors("view")[0].tensor_proto.string_val
    assert (width, height, png[:4]) == (b"6", b"4", b"\x89PNG")
    assert reader.Tensors("analogy")[0].tensor_proto.string_val == [b"    *yellow* as red"]
    assert reader.SummaryMetadata("analogy").plugin_data.plugin_name == "text"


def test_a_resumed_curve_never_doubles_back_even_for_a_watching_reader(tmp_path):
    write_steps(tmp_path, [1, 2, 3, 4])
    watching = EventAccumulator(str(tmp_path), size_guidance={"tensors": 0}).Reload()
    write_steps(tmp_path, [3, 4, 5], keep_through=2)
    assert read_scalars(tmp_path) == {"win": [(step, step / 2) for step in range(1, 6)]}
    assert [event.step for event in watching.Reload().Tensors("win")] == [1, 2, 3, 4, 5]


def test_a_record_cut_short_is_dropped_on_resume(tmp_path):
    write_steps(tmp_path, [1, 2])
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-3])
    write_steps(tmp_path, [2, 3], keep_through=9)
    assert [step for step, _ in read_scalars(tmp_path)["win"]] == [1, 2, 3]


def test_events_need_neither_torch_nor_ray():
    code = (
        "import sys, sonder_cluster.tensorboard; sys.exit(len({'torch', 'ray'} & {*sys.modules}))"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_run_that_began_with_no_name_goes_on_in_the_same_folder(tmp_path):
    assert events_folder(tmp_path, "../my:rule") == tmp_path / "tensorboard" / "_my_rule"
    write_steps(tmp_path / "tensorboard", [1])
    assert events_folder(tmp_path, "analogy") == tmp_path / "tensorboard"


def test_wandb_gets_the_curves_only_if_it_was_asked_to_sync(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", wandb := Mock(patched={"tensorboard": []}))
    folder = events_folder(tmp_path, "analogy") / "seed-1"
    write_steps(folder, [2])
    wandb.patched["tensorboard"].append("EventFileWriter")
    write_steps(folder, [4])
    assert wandb.log.mock_calls == [call({"analogy/seed-1/win": 2, "analogy/seed-1/step": 4})]
