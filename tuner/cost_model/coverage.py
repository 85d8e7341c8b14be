"""Where no timing stands behind a prediction."""

from search_spaces import Target
from tuner.cost_model.intervals import FEW_TIMINGS
from tuner.cost_model.model import CostModel
from tuner.cost_model.parameters import shipped_fit


def caveats(model: CostModel, target: Target) -> list[str]:
    """Give a sentence for the kernel, and one for the chip, if few timings of it were fitted."""
    fit, kernel, counts = shipped_fit(target.soc), target.kernel.name, {}
    if kernel not in model.spreads:
        counts[kernel] = fit.kernels.get(kernel, 0)
    if model.parameters is None:
        counts[target.soc.name] = fit.socs.get(target.soc.name, 0)
    sentences = [
        f"The shipped model was fitted on {f'only {count}' if count else 'no'} timings of {name}: "
        "this prediction is an extrapolation."
        for name, count in counts.items()
        if count < FEW_TIMINGS
    ]
    if margin := model.margin(target):
        sentences[0] += f" It includes {margin:.0%} more, so that a timed kernel wins a near tie."
    return sentences
