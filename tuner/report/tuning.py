"""The remedy that changes no code: a tuned tiling, through a knowledge bank or one of our kernels."""

from collections.abc import Iterator

from search_spaces import Problem, Soc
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
        command = f"tilewright tune {_arguments(case.called, case.soc)} --kernel {kernel.name} --runner npu"
        if kernel.bank_operator:
            text = "Tune it on an NPU, and give CANN the result as a knowledge bank."
            if (reach := entry_reach(case.entry, case.soc)).verdict != "yes":
                text += f" The bank may not reach it: {reach.why}."
            export = f"tilewright export cann-bank --soc {case.soc.name} -o bank"
            export += " && export TUNE_BANK_PATH=$PWD/bank"
            left_us = case.seen.conversion_us  # A bank changes the operator, and not the call around it.
        else:
            text = f"Tune {kernel.name} on an NPU, and run it through tilewright_client.enable."
            export = f'tilewright export bundle --soc {case.soc.name} -o bundle  # then enable("bundle")'
            left_us = case.other_conversions_us
        # Without CANN's own tiling to compare with, the model can promise no gain.
        time = best.time if own.shows_cann_tiling else own.time
        cures = (Cause.IDLE_CORES, Cause.BUSY_PIPE, Cause.UNEXPLAINED, Cause.TILING)
        yield Change(text, f"{command}\n{export}", cures, time, left_us, evidence=_evidence(own, best))


def _evidence(own: Prediction, best: Prediction) -> str:
    kernel = best.target.kernel
    other = "its best one" if kernel == own.target.kernel else f"the kernel {kernel.name}"
    return (
        f"The work could be shared out better. The model predicts {own.time.us:,.1f} us with the tiling "
        f"that CANN is likely to choose, and {best.time.us:,.1f} us with {other}."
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
