"""The driver's disk, as a store that trials on other nodes can reach."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from sonder_cluster.stores import DiskStore


class DiskServer:
    def call(self, folder: Path, method: str, *arguments: Any) -> Any:
        return getattr(DiskStore(folder), method)(*arguments)


@contextmanager
def serving_disk() -> Iterator[str]:
    """Yields the name by which a `NodeStore` reaches this node's disk."""
    name = f"disk-{uuid.uuid4().hex}"
    here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    options = {"num_cpus": 0, "max_concurrency": 8, "max_restarts": -1, "max_task_retries": 3}
    server: Any = (
        ray.remote(DiskServer).options(name=name, scheduling_strategy=here, **options).remote()
    )
    try:
        yield name
    finally:
        ray.kill(server)


@dataclass(frozen=True)
class NodeStore:
    folder: Path
    server_name: str

    def names(self) -> list[str]:
        return self._call("names")

    def read(self, name: str) -> bytes:
        return self._call("read", name)

    def write(self, name: str, content: bytes) -> None:
        self._call("write", name, content)

    def delete(self, name: str) -> None:
        self._call("delete", name)

    def _call(self, method: str, *arguments: Any) -> Any:
        try:
            return ray.get(
                ray.get_actor(self.server_name).call.remote(self.folder, method, *arguments)
            )
        except ray.exceptions.RayTaskError as error:
            raise error.cause from error
