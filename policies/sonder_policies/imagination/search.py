"""`analogy`'s imagination: coordinate descent over hard maps of the kinds and the status."""

from collections.abc import Iterator

import torch
from torch import Tensor

from sonder_envs.task import Grid, Task
from sonder_policies.dqn import Batch, QNetwork
from sonder_policies.equations import among_legal, value_of
from sonder_policies.imagination.cell_maps import HardCellMap, fold
from sonder_policies.settings import TrainingSettings

MAX_PASSES = 4
NEWTON_STEPS = 3


def best_temperature(
    q: Tensor, decisions: Batch, sharpness: Tensor, steps: int = NEWTON_STEPS
) -> tuple[Tensor, Tensor]:
    """Each row's cross-entropy at the best temperature, and 1 / that temperature [seeds].

    The cross-entropy is convex in 1 / temperature; Newton's method starts from `sharpness`.
    """
    # Actions come before rows here: a softmax over a short last axis is slow.
    advantage = (q - value_of(q, decisions["action"]).unsqueeze(-1)).mT.contiguous()
    barred, valid = among_legal(torch.zeros(()), decisions["legal"]).mT, decisions["valid"]
    usual = 1 / mean_over_valid(advantage.abs().amax(1), valid).clamp_min(1e-6)
    for _ in range(steps):
        chances = torch.addcmul(barred, advantage, sharpness.view(-1, 1, 1)).softmax(1)
        mean = (chances * advantage).sum(1)
        variance = (chances * advantage.square()).sum(1) - mean.square()
        step = (mean * valid).sum(1) / (variance * valid).sum(1).clamp_min(1e-12)
        sharpness = (sharpness - step).clamp(sharpness / 4, sharpness * 4 + usual)
    return torch.addcmul(barred, advantage, sharpness.view(-1, 1, 1)).logsumexp(1), sharpness


def mean_over_valid(values: Tensor, valid: Tensor) -> Tensor:
    return torch.where(valid, values, 0).sum(-1) / valid.sum(-1).clamp_min(1)


def changes(grid: Grid) -> Iterator[tuple[int, int]]:
    """Every (feature, image). The features are the kinds, then status 0 and status 1."""
    count = len(grid.kinds)
    free = [kind for kind in range(count) if kind not in grid.fixed_kinds]
    if grid.flags:
        yield from ((count + status, image) for status in (0, 1) for image in (0, 1))
    for kind in reversed(free):
        yield from ((kind, image) for image in (*grid.fixed_kinds[:1], *reversed(free)))


class SearchedAnalogy(HardCellMap):
    def __init__(self, task: Task, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        self.log_temperature.requires_grad_(False)

    @property
    def images(self) -> Tensor:
        """Each feature's image: [seeds, kinds + 2]."""
        return torch.cat([self.kinds, self.status], dim=1)

    @property
    def unchanged(self) -> Tensor:
        return torch.cat([torch.arange(self.kinds.shape[1]), torch.arange(2)])

    def q_under(self, images: Tensor, q: QNetwork, observation: Tensor) -> Tensor:
        count = self.kinds.shape[1]
        kinds, status = torch.eye(count)[images[:, :count]], torch.eye(2)[images[:, count:]]
        return q(observation, fold(self.task.observation, kinds, status, q.first))

    def shows(self, observation: Tensor, feature: int) -> Tensor:
        """Which rows have a feature in them."""
        grid = self.task.observation
        if feature >= len(grid.kinds):
            return observation[..., grid.status] == feature - len(grid.kinds)
        return (observation[..., : grid.cells] == feature).any(-1)

    def refit(self, q: QNetwork, decisions: Batch) -> None:
        observation, valid = decisions["observation"], decisions["valid"]
        images = self.images
        values = self.q_under(images, q, observation)
        start = torch.full((len(images),), 4 / q.scale)
        loss, sharpness = best_temperature(values, decisions, start, 4 * NEWTON_STEPS)
        score = self._score(images, loss, valid)
        candidates = list(changes(self.task.observation))
        rows = {feature: self._rows_with(decisions, feature) for feature, _ in candidates}
        # The descent ends when it has tried every change once since the last that helped.
        untried = len(candidates)
        for feature, image in candidates * MAX_PASSES:
            if untried == 0:
                break
            untried -= 1
            if (images[:, feature] == image).all():
                continue
            trial = images.clone()
            trial[:, feature] = image
            index, views = rows[feature]
            trial_values = values.scatter(1, index, self.q_under(trial, q, views))
            loss, trial_sharpness = best_temperature(trial_values, decisions, sharpness)
            trial_score = self._score(trial, loss, valid)
            better = (trial_score < score) & (images[:, feature] != image)
            if better.any():
                untried = len(candidates) - 1
                images[better], values[better] = trial[better], trial_values[better]
                score[better], sharpness[better] = trial_score[better], trial_sharpness[better]
        self.kinds[:], self.status[:] = images[:, :-2], images[:, -2:]
        self.log_temperature[:] = -sharpness.log().view(-1, 1, 1)

    def _score(self, images: Tensor, loss: Tensor, valid: Tensor) -> Tensor:
        changed = (images != self.unchanged).sum(1)
        return mean_over_valid(loss, valid) + self.settings.change_cost * changed

    def _rows_with(self, decisions: Batch, feature: int) -> tuple[Tensor, Tensor]:
        """The rows whose values a feature's image can change: where they go, and their views."""
        observation = decisions["observation"]
        shown = self.shows(observation, feature) & decisions["valid"]
        most = max(1, int(shown.sum(1).max()))
        index = shown.byte().argsort(dim=1, descending=True, stable=True)[:, :most, None]
        return index.expand(-1, -1, self.task.actions), observation.take_along_dim(index, dim=1)
