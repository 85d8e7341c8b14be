"""Where no timing stands behind a prediction."""

from search_spaces import Target
from tuner.cost_model.model import CostModel
from tuner.cost_model.parameters import shipped_fit

_FEW_TIMINGS = 20


def caveats(model: CostModel, target: Target) -> list[str]:
    fit = shipped_fit()
    counts = {target.kernel.name: fit.kernels.get(target.kernel.name, 0)}
    if model.parameters == fit.parameters:
        counts[target.soc.name] = fit.socs.get(target.soc.name, 0)
    return [
        f"The shipped model was fitted on {f'only {count}' if count else 'no'} timings of {name}: "
        "this prediction is an extrapolation."
        for name, count in counts.items()
        if count < _FEW_TIMINGS
    ]
