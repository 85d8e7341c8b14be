"""The remedy that changes no code: a tuned tiling, through a knowledge bank or one of our kernels."""

from collections.abc import Iterator

from search_spaces import Problem, Soc
from search_spaces.wording import knobs_text, tiling_text
from tuner.report.case import Case
from tuner.report.changes import Change
from tuner.report.estimates import Prediction
from tuner.report.results import Cause
from tuner.workloads.bank_shares import entry_reach


def tuned_changes(case: Case) -> Iterator[Change]:
    """Offer a tuned tiling, which takes an NPU to measure. No tiling shortens a launch."""
    if not case.default or case.is_launch_bound:
        return
    own = case.default
    for best in case.estimator.tuned(case.called, case.entry.usage.op_type):
        kernel = best.target.kernel
        command = f"tilewright tune {_arguments(case.called, case.soc)} --kernel {kernel.name}"
        if kernel.bank_operator:
            text = "Tune it on an NPU, and give CANN the result as a knowledge bank."
            if (reach := entry_reach(case.entry, case.soc)).verdict != "yes":
                text += f" The bank may not reach it: {reach.why}."
            export = f"tilewright export cann-bank --soc {case.soc.name} -o bank  # then TUNE_BANK_PATH=bank"
        else:
            text = f"Tune {kernel.name} on an NPU, and run it through tilewright_client.enable."
            export = f'tilewright export bundle --soc {case.soc.name} -o bundle  # then enable("bundle")'
        evidence = _evidence(own, best)
        # Without CANN's own tiling to compare with, the model can promise no gain.
        time = best.time if own.shows_cann_tiling else own.time
        cures = (Cause.IDLE_CORES, Cause.UNEXPLAINED, Cause.TILING)
        yield Change(text, f"{command}\n{export}", cures, time, case.other_conversions_us, None, evidence)


def _evidence(own: Prediction, best: Prediction) -> str:
    kernel = best.target.kernel
    if kernel == own.target.kernel:
        changed = {name: value for name, value in best.tiling.items() if value != own.tiling[name]}
        other = f"one with {knobs_text(changed)}" if len(changed) <= 6 else tiling_text(best.tiling, kernel)
    else:
        other = f"{kernel.name} ({tiling_text(best.tiling, kernel)})"
    return (
        f"The model gives {own.time.us:,.1f} us to CANN's likely tiling "
        f"({tiling_text(own.tiling, own.target.kernel)}), and {best.time.us:,.1f} us to {other}."
    )


def _arguments(p: Problem, soc: Soc) -> str:
    """Write a problem and a chip as the command line takes them."""
    fields = p.to_fields()
    names = [pair.partition("=")[0] for pair in p.key.split(",")[1:]]
    names += ["active_groups"] if p.active_groups else []
    flags = [
        f"--{name.replace('_', '-')}" + ("" if fields[name] is True else f" {fields[name]}") for name in names
    ]
    limit = [f"--max-cores {soc.cube_cores}"] if soc.cube_cores < soc.chip_cores else []
    return " ".join([p.shape, *flags, f"--soc {soc.name}", *limit])
