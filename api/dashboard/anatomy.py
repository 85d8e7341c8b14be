"""All that the model has to say about one legal tiling."""

from dataclasses import dataclass

from api.dashboard.tile_map import TileMap, tile_map
from search_spaces import Schedule, Table, Target, Tiling
from tuner.cost_model import CostModel
from tuner.cost_model.explanation import Explanation, explain


@dataclass(frozen=True)
class Anatomy:
    tiling: Tiling
    schedule: Schedule
    why: Explanation
    map: TileMap


def anatomy(model: CostModel, target: Target, tiling: Tiling | None) -> Anatomy | None:
    """Give None for the vendor's closed tiling, one that breaks a rule, and a kernel with no model."""
    if tiling is None or not target.has_model or target.violations(tiling):
        return None
    schedule = target.schedule(Table(tiling))
    return Anatomy(tiling, schedule, explain(model, target, tiling), tile_map(schedule))


def native_text(target: Target, tiling: Tiling | None) -> str:
    """Give what the user pastes, or nothing for the vendor's closed tiling and one that breaks a rule."""
    if tiling is None or target.violations(tiling):
        return ""
    return str(target.kernel.native(target.problem, target.soc, tiling)["text"])
