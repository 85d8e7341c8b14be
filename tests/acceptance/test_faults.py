"""What goes wrong on a user's machine."""

import json
import os
import resource
import signal
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.support.processes import command, environment

pytestmark = pytest.mark.slow

TUNE = ("tune", "w.csv", "--soc", "910b3", "--kernel", "catlass.basic", "--json")


def write_workload(folder, sizes, name="w.csv"):
    (folder / name).write_text("m,n,k\n" + "".join(f"{m},512,512\n" for m in sizes))


def stored(folder):
    with closing(sqlite3.connect(folder / "tilewright.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        return {m: json.loads(tiling) for m, tiling in connection.execute("SELECT m, tiling FROM answers")}


def start(folder, *args, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        options.pop("wrapper", []) + command(*args), cwd=folder, env=environment(), **pipes, **options
    )


def only_error(process):
    lines = [line for line in process.communicate()[1].splitlines() if not line.startswith("Runner:")]
    assert (process.returncode, len(lines)) == (2, 1), lines
    return lines[0]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_tune_keeps_every_finished_problem_and_leaves_no_process(tmp_path, stop):
    write_workload(tmp_path, range(1, 5000))
    with start(tmp_path, *TUNE, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        finished = [json.loads(process.stdout.readline()) for _ in range(5)]
        process.send_signal(stop)
        # The pipes close only when its worker processes have ended too.
        errors = process.communicate()[1]
    assert process.returncode in (130, -signal.SIGKILL)
    assert "Traceback" not in errors
    kept = stored(tmp_path)
    assert len(kept) < 4999
    assert all(kept[line["problem"]["m"]] == line["tiling"] for line in finished)


def test_two_tunes_and_a_service_share_one_new_file(cli, tmp_path):
    write_workload(tmp_path, range(1, 31))
    write_workload(tmp_path, range(21, 51), "other.csv")
    with (
        start(tmp_path, *TUNE) as first,
        start(tmp_path, "tune", "other.csv", *TUNE[2:]) as second,
        cli.serve() as client,
    ):
        for process in (first, second):
            assert len(process.communicate()[0].splitlines()) == 30
        query = {"soc": "910b3", "kernel": "catlass.basic", "m": 25, "n": 512, "k": 512}
        assert client.get("/v1/tiling", params=query).json()["tiling"] == stored(tmp_path)[25]
    assert sorted(stored(tmp_path)) == list(range(1, 51))


def test_a_disk_that_takes_no_more_gets_one_line_and_loses_nothing(cli, tmp_path):
    write_workload(tmp_path, range(1, 1000))
    cli("migrate")
    with start(
        tmp_path, *TUNE, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (400_000,) * 2)
    ) as process:
        output, errors = process.communicate()
    assert process.returncode == 2
    assert errors.splitlines()[1:] == [
        f"error: database {tmp_path}/tilewright.db: disk I/O error: is the disk full?"
    ]
    finished = [json.loads(line)["problem"]["m"] for line in output.splitlines()]
    assert finished
    assert set(finished) <= set(stored(tmp_path))


def test_a_read_only_folder_gets_one_line(tmp_path):
    write_workload(tmp_path, [1])
    tmp_path.chmod(0o555)
    # Root ignores a folder's mode until it gives up that power.
    wrapper = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    with start(tmp_path, *TUNE, wrapper=wrapper) as process:
        assert "its folder must exist and be writable" in only_error(process)
    tmp_path.chmod(0o755)


@pytest.mark.parametrize("args", [("lookup", "8x8x8", "--soc", "910b3"), ("serve", "--port", "0")])
def test_a_corrupt_database_gets_one_line_and_is_left_alone(tmp_path, args):
    (tmp_path / "tilewright.db").write_text("not a database\n" * 100)
    with start(tmp_path, *args) as process:
        assert only_error(process).endswith("tilewright.db: file is not a database")
    assert (tmp_path / "tilewright.db").read_text() == "not a database\n" * 100


def test_a_closed_pipe_ends_the_output_quietly(tmp_path):
    with start(tmp_path, "socs", "--json") as process:
        process.stdout.close()
        assert process.stderr.read() == ""


def test_an_export_never_replaces_the_database_or_a_link(cli, db, tmp_path):
    export = ("export", "snapshot", "--soc", "910b3", "-o")
    assert "is a database" in cli(*export, "tilewright.db", code=2).stderr
    assert stored(tmp_path) == {}
    (tmp_path / "link.json").symlink_to("real.json")
    cli(*export, "link.json")
    assert (tmp_path / "link.json").is_symlink()
    assert json.loads((tmp_path / "real.json").read_text())
