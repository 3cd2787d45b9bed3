"""`analogy`'s imagination: coordinate descent over hard maps of the kinds and the status."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.data.batches import Batch
from sonder_policies.equations import among_legal, value_of
from sonder_policies.imagination.cell_maps import HardCellMap, fold
from sonder_policies.layers import QNetwork
from sonder_policies.settings import TrainingSettings

MAX_PASSES = 4
NEWTON_STEPS = 3
# Differences in Q below this share of an ordinary reward count as indifference.
INDIFFERENCE = 0.1
# With no floor under 1 / temperature, every wrong analogy would score as chance does, and the
# descent would have no slope to follow.
BLUNTEST = 0.25
# A flip is one change. To merge the two statuses counts as more: it says that the other cannot
# tell safety from danger, a half-trained Q often suggests so, and then harm would cost nothing.
MERGE_CHANGES = 4


def preferences(q: Tensor, legal: Tensor, scale: float) -> Tensor:
    """Q in units of its spread over each row's legal actions.

    Next to a hunter the spread is fifty times what it is elsewhere. On raw Q, a few of the other's
    random moves there would outweigh all the rest.
    """
    count = legal.sum(-1, keepdim=True).clamp_min(1)
    centred = (q - (q * legal).sum(-1, keepdim=True) / count) * legal
    return centred / (
        (centred.square().sum(-1, keepdim=True) / count).sqrt() + INDIFFERENCE * scale
    )


def mean_over_valid(values: Tensor, valid: Tensor) -> Tensor:
    return torch.where(valid, values, 0).sum(-1) / valid.sum(-1).clamp_min(1)


def best_temperature(
    logits: Tensor, decisions: Batch, sharpness: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each row's cross-entropy at the best temperature, and 1 / that temperature [seeds].

    The cross-entropy is convex in 1 / temperature; Newton's method starts from `sharpness`.
    """
    steps = NEWTON_STEPS * (3 if sharpness is None else 1)
    sharpness = torch.full((len(logits),), BLUNTEST) if sharpness is None else sharpness
    # Actions come before rows here: a softmax over a short last axis is slow.
    lead = (logits - value_of(logits, decisions["action"]).unsqueeze(-1)).mT.contiguous()
    barred = among_legal(torch.zeros(()), decisions["legal"]).mT.contiguous()
    valid = decisions["valid"]
    for _ in range(steps):
        chances = torch.addcmul(barred, lead, sharpness.view(-1, 1, 1)).softmax(1)
        mean = (chances * lead).sum(1)
        variance = (chances * lead.square()).sum(1) - mean.square()
        step = mean_over_valid(mean, valid) / mean_over_valid(variance, valid).clamp_min(1e-12)
        sharpness = (sharpness - step).clamp(sharpness / 4, 4 * sharpness + 1).clamp(BLUNTEST, 1e3)
    return torch.addcmul(barred, lead, sharpness.view(-1, 1, 1)).logsumexp(1), sharpness


def changes(grid: Grid) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Every feature with each image that it may take. After the kinds comes the status, whose two
    values change together: half a flip may be worse than none."""
    barred = {*grid.fixed_kinds, *grid.absent_kinds}
    free = [kind for kind in reversed(range(len(grid.kinds))) if kind not in barred]
    if grid.flags:
        yield from ((len(grid.kinds), images) for images in itertools.product((0, 1), repeat=2))
    for kind in free:
        yield from ((kind, (image,)) for image in (*grid.fixed_kinds[:1], *free))


class SearchedAnalogy(HardCellMap):
    def __init__(self, task: EnvSpec, settings: TrainingSettings, seat: int) -> None:
        super().__init__(task, settings, seat)
        self.log_temperature.requires_grad_(False).zero_()

    @property
    def images(self) -> Tensor:
        """The image of each kind, and then of status 0 and 1: [seeds, kinds + 2]."""
        return torch.cat([self.kinds, self.status], dim=1)

    @property
    def unchanged(self) -> Tensor:
        return torch.cat([torch.arange(self.kinds.shape[1]), torch.arange(2)])

    def logits(self, q: QNetwork, decisions: Batch) -> Tensor:
        return self.preferences_under(self.images, q, decisions) / self.log_temperature.exp()

    def preferences_under(self, images: Tensor, q: QNetwork, decisions: Batch) -> Tensor:
        kinds, status = torch.eye(self.kinds.shape[1])[images[:, :-2]], torch.eye(2)[images[:, -2:]]
        first = fold(self.task.grid, kinds, status, q.first)
        return preferences(q(decisions["observation"], first), decisions["legal"], q.scale)

    def refit(self, q: QNetwork, decisions: Batch) -> None:
        images, valid = self.images, decisions["valid"]
        logits = self.preferences_under(images, q, decisions)
        loss, sharpness = best_temperature(logits, decisions)
        score = self._score(images, loss, valid)
        candidates = list(changes(self.task.grid))
        affected = {feature: self._rows_with(decisions, feature) for feature in dict(candidates)}
        # The descent ends when it has tried every change once since the last that helped.
        untried = len(candidates)
        for feature, image in candidates * MAX_PASSES:
            if untried == 0:
                break
            untried -= 1
            trial = images.clone()
            trial[:, feature : feature + len(image)] = torch.tensor(image)
            differs = (trial != images).any(1)
            if not differs.any():
                continue
            index, rows = affected[feature]
            trial_logits = logits.scatter(1, index, self.preferences_under(trial, q, rows))
            loss, trial_sharpness = best_temperature(trial_logits, decisions, sharpness)
            trial_score = self._score(trial, loss, valid)
            if (better := differs & (trial_score < score)).any():
                untried = len(candidates) - 1
                images[better], logits[better] = trial[better], trial_logits[better]
                score[better], sharpness[better] = trial_score[better], trial_sharpness[better]
        self.kinds[:], self.status[:] = images[:, :-2], images[:, -2:]
        self.log_temperature[:] = -sharpness.log().view(-1, 1, 1)

    def _score(self, images: Tensor, loss: Tensor, valid: Tensor) -> Tensor:
        differs = images != self.unchanged
        merges = images[:, -2] == images[:, -1]
        changed = differs[:, :-2].sum(1) + torch.where(merges, MERGE_CHANGES, differs[:, -1])
        return mean_over_valid(loss, valid) + self.settings.change_cost * changed

    def _rows_with(self, decisions: Batch, feature: int) -> tuple[Tensor, Batch]:
        """The rows whose values a feature's image can change, and where they stand."""
        grid, shown = self.task.grid, decisions["valid"]
        if feature < len(grid.kinds):
            shown = shown & (decisions["observation"][..., : grid.cells] == feature).any(-1)
        most = max(1, int(shown.sum(1).max()))
        index = shown.byte().argsort(dim=1, descending=True, stable=True)[:, :most, None]
        rows = {key: decisions[key].take_along_dim(index, 1) for key in ("observation", "legal")}
        return index.expand(-1, -1, self.task.actions), rows
