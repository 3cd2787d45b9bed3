"""An analogy in words, from the learner's side."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from sonder_envs.source import EnvSource
from sonder_envs.spec import EnvSpec, Grid
from sonder_policies.values.verdicts import listed

if TYPE_CHECKING:
    from sonder_policies.explain.findings import Findings

# An analogy that explains this many times less than measured rewards do is a coincidence.
OUTDONE = 4.0
STATUSES = {
    "door": "The status is 0 while the door is shut, and 1 once it is open.",
    "power": "The status says who has power. With 0 a hunter can harm the learner, and with 1, "
    "after the button is pressed, the learner can harm a hunter.",
}


def status_meaning(source: EnvSource) -> str:
    """Nothing, unless it is a game with a button."""
    return STATUSES.get(source.game.effect or "", "") if source.can_draw else ""


def sentences(
    found: "Findings", task: EnvSpec, imagines: bool, measured: Mapping[str, float]
) -> list[str]:
    """`measured` has the cross-entropies of the measured rewards' `model` and of `chance`."""
    analogy = found.analogy
    if not found.moves:
        return ["No analogy fits: it too rarely chose a way to go for any to be tested."]
    if not imagines:
        return ["This method draws no analogy."]
    if not found.fits:
        return ["No analogy fits: imagining myself in its place predicts it no better than chance."]
    nats = {name: each.cross_entropy for name, each in found.predictions.items()}
    measured_gain = measured.get("chance", 0) - measured.get("model", 0)
    if measured and measured_gain > OUTDONE * (nats["chance"] - nats["model"]):
        return ["No analogy fits: rewards unlike my own predict it far better."]
    if analogy is None:
        return ["Imagining myself in its place predicts it better than chance."]
    grid = task.grid
    # What it cares for comes before what it ignores.
    kinds = sorted(analogy.kinds.items(), key=lambda pair: pair[1] == grid.fixed_kinds[0])
    said = [_about_kind(kind, image, grid) for kind, image in kinds]
    if len(analogy.status) == 2:
        said.append("The status is flipped for it: with 0 it acts as I do with 1, and the reverse.")
    else:
        said += [
            f"With status {value} it acts as I do with status {image}."
            for value, image in analogy.status.items()
        ]
    if refuted := [grid.kinds[kind] for kind in analogy.refuted]:
        said.append(f"Its moves contradict my analogy for {listed(refuted)}.")
    return said or ["It acts somewhat as I would, but no single kind of cell accounts for that."]


def _about_kind(kind: int, image: int, grid: Grid) -> str:
    name, likeness = grid.kinds[kind], grid.kinds[image]
    if image == kind:
        return f"It treats {name} just as I do."
    if image == grid.fixed_kinds[0]:
        return f"It ignores {name}."
    if name.endswith(" pellets"):
        likeness = likeness.replace(" pellets", " ones")
    return f"It treats {name} as I treat {likeness}."
