"""`tilewright db`."""

import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from db import Database, imports, withdrawals, workers
from db.engines import missing_file
from search_spaces import FieldError, InputError
from search_spaces.wording import counted
from tilewright.cli.effects import effect_json, effect_lines
from tilewright.cli.options import DEFAULT_DB, Db, Json, grouped
from tilewright.cli.output import emit, note, print_table
from tuner.answers import open_database, read_database
from tuner.care import copying, forgetting
from tuner.care.forgetting import Effect, Selection

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do it without asking.")]


def register(app: typer.Typer) -> None:
    group = typer.Typer(
        help="Back up, merge and tidy a database, and take measurements back.",
        no_args_is_help=True,
        rich_markup_mode=None,
    )
    group.command("imports")(list_imports)
    for command in (forget, restore, backup, copy, prune):
        group.command()(command)
    app.add_typer(group, name="db")


@dataclass(frozen=True)
class SelectionFlags:
    import_ids: Annotated[
        list[int] | None, typer.Option("--import", metavar="ID", help="As `db imports` lists it.")
    ] = None
    toolchain: Annotated[
        list[str] | None, typer.Option(help="Every toolchain with these parts, such as 'CANN 8.5.0'.")
    ] = None
    host: Annotated[list[str] | None, typer.Option(help="A host, or one device of it as HOST:N.")] = None

    @property
    def selection(self) -> Selection:
        return Selection(self.import_ids or (), self.toolchain or (), self.host or ())


def list_imports(db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """List the imported files, and what is forgotten."""
    with read_database(db) as database, database.read() as connection:
        found, standing = imports.listed(connection), withdrawals.standing(connection)
    if as_json:
        for each in found:
            emit({name: value for name, value in asdict(each).items() if name != "key"} | _when(each))
    elif found:
        header = (">Id", "When", ">Rows", ">New", "State", "File")
        print_table(header, map(_import_row, found), below=("File",))
    else:
        note("Nothing has been imported. `tilewright import FILE` does that.")
    for text in dict.fromkeys(f"{row.kind} {row.value}" for row in standing if row.kind != "import"):
        note(f"Forgotten: {text}")


@grouped
def forget(chosen: SelectionFlags, yes: Yes = False, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Withdraw measurements, and decide their answers again. `db restore` brings them back."""
    _change(forgetting.forget, chosen.selection, "Forget", yes, db, as_json)


@grouped
def restore(chosen: SelectionFlags, yes: Yes = False, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Bring back forgotten measurements. With no option, bring back all of them."""
    _change(forgetting.restore, chosen.selection, "Restore", yes, db, as_json)


def backup(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="A new SQLite file.")],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Write a consistent copy, while others go on writing."""
    if str(path).startswith(("postgres:", "postgresql:")):
        raise FieldError("PATH", "a backup is a file; `db copy --to` writes to PostgreSQL")
    with Database(_existing(db), migrate=False) as database:
        copying.backup(database, path.expanduser())
    if as_json:
        emit({"db": database.name, "path": str(path), "bytes": path.expanduser().stat().st_size})
    else:
        print(f"Backed up {database.name} to {path}.")


def copy(
    to: Annotated[str, typer.Option(help="A SQLite path or a postgresql:// URL, empty or in use.")],
    db: Db = DEFAULT_DB,
    as_json: Json = False,
) -> None:
    """Merge everything into another database. Copying twice changes nothing."""
    with open_database(_existing(db)) as source, open_database(to) as target:
        copied = copying.copy(source, target)
    for line in copied.notes:
        note(line)
    if as_json:
        emit({"db": source.name, "to": target.name, "rows": copied.rows, "notes": copied.notes})
    elif copied.rows:
        print(f"Copied {source.name} into {target.name}.")
        print_table(("Table", ">New rows"), ((name, f"{rows:,}") for name, rows in copied.rows.items()))
    else:
        print(f"{target.name} already has all of {source.name}.")


def prune(yes: Yes = False, db: Db = DEFAULT_DB, as_json: Json = False) -> None:
    """Remove finished jobs and dead workers. Campaigns and their results stay."""
    from tuner.campaigns import queues

    with open_database(_existing(db)) as database:
        with database.read() as connection:
            now, gone = workers.now(connection), workers.count_gone(connection)
        jobs = queues.ended_jobs(database, now)
        if not yes and (jobs or gone):
            _confirm(f"Remove {_pruned_text(len(jobs), gone)}?")
        if jobs:
            queues.delete_jobs(database, jobs)
        with database.write() as connection:
            gone = workers.remove_gone(connection, 0)
    if as_json:
        emit({"jobs": len(jobs), "workers": gone})
    else:
        print(f"Removed {_pruned_text(len(jobs), gone)}.")


def _change(
    action: Callable[..., Effect], selection: Selection, verb: str, yes: bool, db: str, as_json: bool
) -> None:
    """Say what will change and ask, with no lock held meanwhile. With `--yes`, say what has changed."""
    with open_database(_existing(db)) as database:
        if not yes and (expected := action(database, selection, dry_run=True)).subjects:
            note("\n".join(effect_lines(expected, verb)))
            _confirm(f"{verb} them?")
        effect = action(database, selection)
    if as_json:
        emit(effect_json(effect))
    elif not effect.subjects:
        print(*effect.notes, f"There is nothing to {verb.lower()}.", sep="\n")
    else:
        undo = " `tilewright db restore` brings them back." if action is forgetting.forget else ""
        print(*(effect_lines(effect, verb) if yes else ()), f"Done.{undo}", sep="\n")


def _confirm(question: str) -> None:
    note(f"{question} [y/N]")
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise InputError("nothing was changed: answer yes, or give --yes")


def _existing(db: str) -> str:
    if missing_file(db):
        raise FieldError("db", f"the database {db} does not exist")
    return db


def _pruned_text(jobs: int, gone: int) -> str:
    return f"{counted(jobs, 'finished job')} and {counted(gone, 'dead worker')}"


def _when(each: imports.Import) -> dict[str, str]:
    return {"when": datetime.fromtimestamp(each.created_at).astimezone().isoformat(timespec="seconds")}


def _import_row(each: imports.Import) -> tuple[object, ...]:
    when = f"{datetime.fromtimestamp(each.created_at):%Y-%m-%d %H:%M}"
    state, path = "forgotten" if each.forgotten else "in use", each.path or "(from an earlier release)"
    return each.id, when, f"{each.rows:,}", f"{each.added:,}", state, path
