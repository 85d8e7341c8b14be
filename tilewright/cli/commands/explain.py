"""`tilewright explain`."""

from dataclasses import asdict
from itertools import groupby
from typing import Annotated

import typer

from search_spaces.wording import knobs_text, problem_text, time_text
from tilewright.cli.options import DEFAULT_DB, Db, Json, Shape, TargetFlags, grouped
from tilewright.cli.output import emit, print_table, say
from tilewright.cli.problem_options import ProblemFlags
from tuner.answers import read_database
from tuner.answers.what_if import chosen_tiling
from tuner.cost_model.calibrated import Models
from tuner.cost_model.explanation import Explanation
from tuner.cost_model.explanation import explain as explain_tiling


def register(app: typer.Typer) -> None:
    app.command()(explain)


@grouped
def explain(
    shape: Shape,
    target: TargetFlags,
    fields: ProblemFlags,
    tiling: Annotated[
        list[str] | None,
        typer.Option(help="`stock`, JSON, or knobs such as l1_m=256,l1_n=128. Default: the best known."),
    ] = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Show buffer use, the time of each pipe, the load on each core, and what bounds a tiling."""
    targets = target.targets(fields.problem(shape))
    with read_database(db) as database:
        chosen, knobs = chosen_tiling(database, targets, ",".join(tiling or ()))
        found = explain_tiling(Models.load(database).for_soc(chosen.soc), chosen, knobs)
    if as_json:
        about = {"soc": chosen.soc.name, "kernel": chosen.kernel.name, "problem": chosen.problem.to_fields()}
        emit(about | {"tiling": knobs, "l2": chosen.l2, "source": "model"} | asdict(found))
        return
    print(f"{problem_text(chosen.problem)} on {chosen.soc.name}, {chosen.l2} L2: {chosen.kernel.name}")
    say(knobs_text(knobs))
    say(f"Predicted by the model: {time_text(found.predicted_us)} us, {found.share_of_peak:.0%} of the peak.")
    say(f"Four timings in five should lie from {time_text(found.low_us)} to {time_text(found.high_us)} us.")
    for sentence in (found.verdict, *found.caveats):
        say(sentence)
    print()
    _print_tables(found)


def _print_tables(found: Explanation) -> None:
    print_table(
        ["Buffer", ">Used bytes", ">Capacity", ">Share"],
        (
            [name.upper(), use.used_bytes, use.capacity_bytes, f"{use.used_bytes / use.capacity_bytes:.0%}"]
            for name, use in found.buffers.items()
        ),
    )
    print()
    print_table(
        ["Pipe", ">Predicted us"], ([name, time_text(us)] for name, us in found.pipes_us.items() if us)
    )
    print()
    rows = []
    for work, run in groupby(range(len(found.cores)), key=found.cores.__getitem__):
        first, *rest = run
        rows.append([f"{first}-{rest[-1]}" if rest else first, work.tasks, time_text(work.time_us)])
    print_table(["Cores", ">Tasks each", ">Predicted us"], rows)
