"""`tilewright report`."""

from pathlib import Path
from typing import Annotated, cast

import typer

from tilewright.arguments import ProblemFields
from tilewright.cli.options import DEFAULT_DB, Db, Json, MaxCores, SocName, Sources, grouped
from tilewright.cli.output import emit, say
from tilewright.cli.problem_options import WorkloadFlags


def register(app: typer.Typer) -> None:
    app.command()(report)


@grouped
def report(
    sources: Sources,
    soc: SocName,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Also write the report as one HTML file.")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="EARLIER", help="An earlier profile to compare with.")
    ] = None,
    only_summary: Annotated[
        bool, typer.Option("--summary", help="Leave out the problems. With --json, print one object.")
    ] = False,
    *,
    flags: WorkloadFlags,
    max_cores: MaxCores = None,
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Say which matmuls are slow, why, and what to change. It needs no NPU, and opens no database."""
    from tilewright import reporting
    from tilewright.cli.report_text import print_report_text
    from tuner.report import problem_records, summary, summary_record

    made = reporting.report(
        sources,
        soc=soc,
        against=against,
        output=output,
        max_cores=max_cores,
        tp=flags.tp,
        ep=flags.ep,
        tokens=flags.options.tokens,
        **cast(ProblemFields, flags.given()),
    )
    if not as_json:
        print_report_text(made, with_problems=not only_summary)
    elif only_summary:
        emit(summary_record(made))
    else:
        for record in problem_records(made):
            emit(record)
        for text in (*made.warnings, *summary.headline(made), *summary.all_notes(made)):
            say(text, stderr=True)
    if output:
        say(f"Wrote {output}.", stderr=as_json)
