"""`sonder.train`."""

from typing import Any

from sonder.runs.config import RunOptions
from sonder.runs.folder import PathLike, RunFolder
from sonder.runs.trust import trust_own
from sonder.training.extension import extend, new_total, switch
from sonder.training.resolver import resolve
from sonder.training.result import TrainingResult
from sonder.training.session import require_device, train_in
from sonder.workflows.base import Workflow
from sonder_envs.inputs import whole_arguments
from sonder_envs.opening import GameLike


class Training(Workflow[TrainingResult]):
    @classmethod
    def begun(cls, folder: RunFolder) -> None:
        trust_own(folder.path, folder.named_code())

    def run(self, rounds: int | None = None) -> TrainingResult:
        """`rounds` is a new total."""
        self._take_extension()
        if not self.folder.finished:
            with new_total(self.folder, rounds):
                return super().run()
        extend(self.folder, rounds, self.options)
        self._take_extension()
        return self.result()

    @property
    def has_work(self) -> bool:
        return super().has_work or self.folder.extension.begun

    def work(self) -> dict[str, Any]:
        return train_in(self.folder, self.options)

    def write_report(self, summary: dict[str, Any]) -> None:
        from sonder.reports.api import write_run_report

        write_run_report(self.folder, summary)

    def result(self) -> TrainingResult:
        return TrainingResult.read(self.folder.path)

    def _take_extension(self) -> None:
        if self.folder.extension.finished:
            switch(self.folder, self.write_report)


@whole_arguments
def train(
    game: GameLike,
    method: str | None = None,
    *,
    out: PathLike | None = None,
    baseline: bool = False,
    cores: int | None = None,
    env_runners: int = 0,
    processes: int = 1,
    address: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> TrainingResult:
    """Trains and evaluates a learner in a built-in game, a game file or a PettingZoo environment.

    `method` is by default `perspective`, or `analogy` where `settings` name one of its parts.
    `settings` are the fields of `TrainingSettings`, such as `seed`, `seeds` and `rounds`.
    With `baseline`, a selfish learner trains too, with the same settings. `processes` share out the
    seeds, which uses many cores better than threads do.

    A PettingZoo environment is any callable that returns one, or `package.module:function`. It
    takes `learner`, `others` (a policy for each other agent), and optionally `env_arguments`,
    `max_rounds`, `fixed_symbols` and `moves`.
    """
    settings |= {} if method is None else {"method": method}
    running = {"baseline": baseline, "env_runners": env_runners, "processes": processes}
    config = resolve(game, running | settings)
    options = RunOptions(address, cores, progress).checked()
    require_device(config)
    return Training.start(config, out, options)
