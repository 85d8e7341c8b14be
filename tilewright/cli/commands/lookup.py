"""`tilewright lookup`."""

from typing import Annotated

import typer

from search_spaces.wording import gain_text, knobs_text, problem_text, time_text
from tilewright import asking
from tilewright.cli.options import DEFAULT_DB, Db, Json, Shape, TargetFlags, grouped
from tilewright.cli.output import emit, say
from tilewright.cli.problem_options import ProblemFlags

_SOURCES = {
    "measured": "measured",
    "stale": "measured with another toolchain",
    "neighbour": "predicted; the tiling was measured on a nearby shape",
    "model": "predicted by the model",
    "range": "predicted; the tiling serves a range of M",
    "fallback": "an ordinary legal tiling",
}
_UNTIMED_SOURCES = {"neighbour": "the tiling of a nearby shape", "range": "the tiling of a range of M"}


def register(app: typer.Typer) -> None:
    app.command()(lookup)


@grouped
def lookup(
    shape: Shape,
    target: TargetFlags,
    fields: ProblemFlags,
    native: Annotated[bool, typer.Option("--native", help="Add the form that the kernel takes.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Give the best known tiling for one problem."""
    answer = asking.lookup(
        fields.problem(shape),
        soc=target.soc,
        kernel=target.kernel,
        l2=target.l2,
        max_cores=target.max_cores,
        db=db,
    )
    form = answer.to_json(native=native)
    if as_json:
        emit(form)
        return
    print(f"{problem_text(answer.target.problem)} on {form['soc']}, {form['l2']} L2: {form['kernel']}")
    say(knobs_text(answer.tiling))
    if form["time_us"] is None:
        origin = _UNTIMED_SOURCES.get(answer.tier, _SOURCES["fallback"])
        print(f"No time: this shape was not measured, and the kernel has no model. This is {origin}.")
    elif answer.stale and answer.target.kernel.own_versions:
        print(f"{time_text(answer.time_us)} us (stale: measured with other sources, commands or toolchain)")
    else:
        print(f"{time_text(answer.time_us)} us ({_SOURCES[answer.tier]})")
    if answer.low_us and answer.high_us:
        print(f"80% interval: {time_text(answer.low_us)} to {time_text(answer.high_us)} us")
    if answer.note:
        say(answer.note)
    if answer.stock_us is not None:
        gain = gain_text(answer.stock_us, answer.time_us)
        print(f"{gain} over this kernel's stock tiling, which takes {time_text(answer.stock_us)} us")
    if form.get("native"):
        print(f"\n{form['native']['text']}")
