import subprocess
import sys

import numpy as np
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator

from sonder_cluster.tensorboard import EventWriter, read_scalars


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
