"""`tilewright candidates`."""

from typing import Annotated

import typer

from search_spaces import FieldError, Tiling
from search_spaces.values import parse_int, shown
from tilewright import asking
from tilewright.cli.options import DEFAULT_DB, Db, Json, Shape, TargetFlags, grouped
from tilewright.cli.output import emit
from tilewright.cli.problem_options import ProblemFlags
from tuner.formats.blank_measurements import blank_measurements_text


def register(app: typer.Typer) -> None:
    app.command()(candidates)


@grouped
def candidates(
    shape: Shape,
    target: TargetFlags,
    fields: ProblemFlags,
    top: Annotated[int, typer.Option(help="How many tilings to list.")] = asking.DEFAULT_TOP,
    fix: Annotated[
        list[str] | None, typer.Option(metavar="KNOB=VALUE", help="Hold a knob at a value. May be repeated.")
    ] = None,
    native: Annotated[bool, typer.Option("--native", help="Print the form that the kernel takes.")] = False,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """List the best legal tilings as a measurement CSV, to time by hand and import."""
    found = asking.candidates(
        fields.problem(shape),
        soc=target.soc,
        kernel=target.kernel,
        top=top,
        fix=_fixed_values(fix or []),
        l2=target.l2,
        max_cores=target.max_cores,
        db=db,
    )
    if as_json:
        for answer in found:
            emit(answer.to_json(native=native))
    elif native:
        print(asking.native(found))
    else:
        print(blank_measurements_text(found), end="")


def _fixed_values(options: list[str]) -> Tiling:
    fixed: Tiling = {}
    for pair in (pair for option in options for pair in option.split(",")):
        name, equals, text = map(str.strip, pair.partition("="))
        if not name or not equals:
            raise FieldError("fix", f"{shown(pair)} is not KNOB=VALUE, such as l1_m=128")
        value = parse_int(name, text)
        if fixed.setdefault(name, value) != value:
            raise FieldError("fix", f"{name} is given as both {fixed[name]} and {value}")
    return fixed
