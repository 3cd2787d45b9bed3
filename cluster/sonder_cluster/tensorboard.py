"""TensorBoard event files, written without torch or TensorFlow."""

import io
import re
import struct
import textwrap
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.summary.writer.record_writer import RecordWriter

from sonder_cluster.files import TENSORBOARD
from sonder_cluster.tracking import declare_axis, forward, syncing_wandb
from sonder_envs.writing import append, write_files

FILE_PREFIX = "events.out.tfevents.sonder."
RECORD_HEADER = struct.Struct("<QI")
RECORD_FOOTER_BYTES = 4


def events_folder(run: Path, name: str) -> Path:
    """TensorBoard names a run by its folder. One that began with no name goes on without."""
    folder = run / TENSORBOARD
    return folder if any(folder.glob(f"{FILE_PREFIX}*")) else folder / re.sub(r"[^\w-]+", "_", name)


class EventWriter:
    """Writes one TensorBoard run. Each call reaches the file at once.

    A resumed run passes its checkpoint's step as `keep_through`. Later events are removed from
    the folder, so no reader sees a curve double back. Without it, all earlier events are removed.
    """

    def __init__(self, folder: Path, keep_through: int | None = None) -> None:
        earlier = sorted(folder.glob(f"{FILE_PREFIX}*"))
        # A TensorBoard that is watching moves on to a new file, and START makes it forget the old.
        content = _record(Event(file_version="brain.Event:2"))
        content += _record(Event(session_log=SessionLog(status=SessionLog.START)))
        if earlier and keep_through is not None:
            content += b"".join(
                record
                for event, record in _read_records(earlier[-1])
                if event.HasField("summary") and event.step <= keep_through
            )
        number = int(earlier[-1].name.removeprefix(FILE_PREFIX)) + 1 if earlier else 1
        path = folder / f"{FILE_PREFIX}{number:06d}"
        write_files({path: content})
        for old in earlier:
            old.write_bytes(b"")  # A watching TensorBoard never moves on from a deleted file.
        self._file = path.open("ab", buffering=0)
        named = TENSORBOARD in folder.parts[-3:-1]
        self._name = (
            folder.absolute().as_posix().rpartition(f"/{TENSORBOARD}/")[2] if named else folder.name
        )
        declare_axis(self._name)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        entries = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self.summary(step, Summary(value=entries))
        forward(self._name, step, values)

    def image(self, step: int, tag: str, pixels: np.ndarray) -> None:
        """`pixels` is uint8, [height, width, 3]."""
        png = io.BytesIO()
        Image.fromarray(pixels).save(png, format="PNG")
        height, width, channels = pixels.shape
        image = Summary.Image(
            height=height, width=width, colorspace=channels, encoded_image_string=png.getvalue()
        )
        self.summary(step, Summary(value=[Summary.Value(tag=tag, image=image)]))
        if wandb := syncing_wandb():
            forward(self._name, step, {tag: wandb.Image(pixels)})

    def text(self, step: int, tag: str, text: str) -> None:
        """Shown as it is: the indent keeps TensorBoard from reading it as Markdown."""
        entry = Summary.Value(tag=tag)
        entry.metadata.plugin_data.plugin_name = "text"
        entry.tensor.dtype = DT_STRING
        entry.tensor.string_val.append(textwrap.indent(text, "    ").encode())
        self.summary(step, Summary(value=[entry]))

    def summary(self, step: int, summary: Summary) -> None:
        append(self._file, _record(Event(step=step, summary=summary)))

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def read_scalars(folder: Path) -> dict[str, list[tuple[int, float]]]:
    """Each tag's (step, value) pairs, in the order that they were written, of the one TensorBoard
    run that is in `folder` or just beneath it."""
    curves: dict[str, list[tuple[int, float]]] = {}
    files = sorted(folder.glob(f"{FILE_PREFIX}*")) or sorted(folder.glob(f"*/{FILE_PREFIX}*"))
    for path in files[-1:]:
        for event, _ in _read_records(path):
            for entry in event.summary.value:
                if entry.HasField("simple_value"):
                    curves.setdefault(entry.tag, []).append((event.step, entry.simple_value))
    return curves


def _record(event: Event) -> bytes:
    event.wall_time = time.time()
    record = io.BytesIO()
    RecordWriter(record).write(event.SerializeToString())
    return record.getvalue()


def _read_records(path: Path) -> Iterator[tuple[Event, bytes]]:
    """Stops at a record that a crash cut short."""
    content = path.read_bytes()
    start = 0
    while (body := start + RECORD_HEADER.size) <= len(content):
        length, _ = RECORD_HEADER.unpack_from(content, start)
        end = body + length + RECORD_FOOTER_BYTES
        if end > len(content):
            return
        yield Event.FromString(content[body : body + length]), content[start:end]
        start = end
