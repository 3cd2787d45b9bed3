"""What a run folder's config.json holds, and the options that it leaves out."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from sonder.runs.folder import CONFIG, RunFolder
from sonder.terminal import progress_bar
from sonder_cluster.addresses import check_place
from sonder_cluster.files import RAY_LOG
from sonder_envs.inputs import Settings, validate


class RunConfig(Settings):
    """All that decides the results of one `command`."""

    command: ClassVar[str]

    @property
    def label(self) -> str:
        """Names the folder, unless the user does."""
        raise NotImplementedError

    def write(self, folder: RunFolder) -> None:
        folder.write_config(self.command, self.model_dump(mode="json"))

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        stored = folder.config()
        if stored.get("command") != cls.command:
            raise folder.wrong_kind(f"not a `{cls.command}` run")
        values = {key: stored[key] for key in cls.model_fields if key in stored}
        cls._read_other_files(folder, values)
        return validate(cls, values, f"{folder.path / CONFIG} is damaged")

    @classmethod
    def _read_other_files(cls, folder: RunFolder, values: dict[str, Any]) -> None:
        """Adds to `values` what `write` put beside config.json."""


@dataclass(frozen=True)
class RunOptions:
    """Where a run works, and who sees its progress. None of them affects the results."""

    address: str | None = None
    cores: int | None = None
    progress: bool = False
    actors: int | None = None
    """How many hold a cooperative run's agents. With 0 it stays in this process."""
    on_progress: Callable[[int, int], None] = lambda done, total: None

    def checked(self) -> Self:
        check_place("local" if self.actors == 0 else self.address, self.cores)
        return self

    def ray(self, folder: RunFolder) -> AbstractContextManager[None]:
        from sonder_cluster.startup import ray_session

        return ray_session(self.address, cores=self.cores, log_file=folder.path / RAY_LOG)

    @contextmanager
    def tracking(self, label: str, total: int) -> Iterator[Callable[[int], None]]:
        """Yields a function that takes how much of `total` is done."""
        with progress_bar(label, total, self.progress) as show:

            def advance(done: int) -> None:
                show(done)
                self.on_progress(done, total)

            yield advance
