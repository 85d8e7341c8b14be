"""The part of the Python API that says which matmuls are slow, why, and what to change."""

from collections.abc import Sequence
from pathlib import Path
from typing import Unpack

from search_spaces import FieldError, InputError, get_soc
from tilewright.arguments import ProblemFields, problem_from
from tuner.exports.output import write_atomically
from tuner.report import Report, Source, build_report, standalone_page
from tuner.workloads import WorkloadOptions


def report(
    workload: str | Path | Sequence[str | Path],
    *,
    soc: str,
    against: str | Path | None = None,
    output: str | Path | None = None,
    max_cores: int | None = None,
    tp: int = 1,
    ep: int = 1,
    tokens: Sequence[int] = WorkloadOptions.tokens,
    **fields: Unpack[ProblemFields],
) -> Report:
    """Study a profile, a model's configuration or a list of problems. It needs no NPU and no database.

    `against` is an earlier profile to compare with, and `output` an HTML file to write. Bad input raises
    `InputError`.

        for each in report("kernel_details.csv", soc="Ascend910B3").diagnoses:
            print(each.problem.shape, each.at_stake_us, [finding.cause for finding in each.findings])
    """
    # This refuses a misspelt field. The reader checks the values.
    problem_from("1x1x1", dict.fromkeys(fields))
    sources = [str(workload)] if isinstance(workload, str | Path) else [str(each) for each in workload]
    if not sources:
        raise FieldError("workload", "name a profile, a config.json or a list of problems")
    inputs = [*sources, *([str(against)] if against else [])]
    if output and Path(output).resolve() in (Path(each).resolve() for each in inputs):
        raise InputError(f"{output} is an input of the report, and was left as it is")
    made = build_report(
        Source.of_paths(sources),
        get_soc(soc, max_cores),
        WorkloadOptions(dict(fields), tp, tuple(tokens), ep),
        against=Source.of_paths([str(against)]) if against else None,
    )
    if output:
        write_atomically(Path(output), standalone_page(made))
    return made
