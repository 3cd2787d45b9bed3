"""The one way in which a run starts, goes on and ends."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from sonder.display import Displayed
from sonder.runs.config import RunConfig, RunOptions
from sonder.runs.folder import REPORT, PathLike, RunFolder, new_run

Result = TypeVar("Result")


@dataclass(frozen=True, repr=False)
class Reported(Displayed):
    """A finished folder."""

    path: Path

    @property
    def report(self) -> Path:
        return self.path / REPORT


class Workflow(ABC, Generic[Result]):
    """What one command does in a folder that has its config. The caller holds it as its writer.

    Reports are slow to import and a mistake is to be answered at once, so they are imported on use.
    """

    def __init__(self, folder: RunFolder, options: RunOptions) -> None:
        self.folder, self.options = folder, options

    @classmethod
    def start(cls, config: RunConfig, out: PathLike | None, options: RunOptions) -> Result:
        with new_run(out, config.label) as folder:
            config.write(folder)
            cls.begun(folder)
            return cls(folder, options).run()

    @classmethod
    def begun(cls, folder: RunFolder) -> None:
        """Called in the process that made the folder."""

    def run(self) -> Result:
        """The summary comes last, since it marks the run as finished."""
        if self.has_work:
            summary = self.work()
            self.write_report(summary)
            self.folder.write_summary(summary)
        return self.result()

    @property
    def has_work(self) -> bool:
        return not self.folder.finished

    @abstractmethod
    def work(self) -> dict[str, Any]:
        """Goes on from what the folder holds, and returns the summary."""

    @abstractmethod
    def write_report(self, summary: dict[str, Any]) -> None: ...

    @abstractmethod
    def result(self) -> Result:
        """Of the finished folder."""
