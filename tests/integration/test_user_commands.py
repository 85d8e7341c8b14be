"""A user's commands as real processes: what is built, what is run, and what their failures do."""

import threading
from pathlib import Path

import pytest

from db import Database, Status, measurements
from search_spaces import InputError, Problem, Target, get_soc, register
from search_spaces.kernels.user import Definition, kernel_of, read_kernel_file
from tests.support.npu import needs_stand_ins, use_npu
from tests.support.processes import wait_for
from tests.support.user_kernels import BEST, BOWL, KNOBS, MEASURE
from tuner.answers.user_kernels import use_kernel_file
from tuner.runners.command import CommandRunner

CPU = get_soc("cpu")
BUILT = """
[measure]
sources = ["*.sh"]
build = ["sh", "build.sh", "{rows}", "{out}"]
run = ["sh", "{out}", "{rows}", "{depth}"]
"""
FUNCTION = """
def prepare(problem, knobs):
    print("time_us=0.001")
    if knobs["rows"] == 4:
        raise ValueError("no such tile")
    return lambda a, b, bias: (a.double() @ b.double() if hasattr(a, "npu") else a @ b) + bias * knobs["rows"]
"""


def measure(path, tilings, problem=None, soc=CPU):
    file = read_kernel_file(path)
    with CommandRunner(file) as runner:
        results = runner.measure(Target(soc, file.kernel, problem or Problem(64, 64, 64)), tilings)
        return sorted(results, key=lambda result: tilings.index(result.tiling))


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(")")[2].split()[0] != "Z"


@pytest.mark.parametrize(
    ("script", "status", "detail"),
    [
        (
            "echo time_us=1; echo the end >&2; exit 3",
            Status.CRASH,
            "status 3; its last output was:\ntime_us=1\nthe end",
        ),
        ("kill -SEGV $$", Status.CRASH, "signal 11"),
        (r"printf 'hello \033[2J \377'", Status.CRASH, "printed no time"),
        ("echo time_us=5; echo time_us=nan", Status.CRASH, "'nan', which is not a time"),
        ("echo time_us=-3", Status.CRASH, "not a time"),
        ("echo time_us=12,5", Status.CRASH, "not a time"),
        ("echo setup_time_us=3", Status.CRASH, "printed no time"),
        ("echo time_us=1; echo status=wrong_result; exit 1", Status.WRONG_RESULT, "wrong result"),
        (
            "echo status=wrong_result; head -c 5000000 /dev/zero; echo; echo time_us=1",
            Status.WRONG_RESULT,
            "",
        ),
    ],
)
def test_a_failure_is_named_and_its_output_kept(lab, script, status, detail):
    [result] = measure(lab.write(script=script), [BEST])
    assert (result.status, result.time_us) == (status, None)
    assert detail in result.detail
    assert result.detail.replace("\n", "").isprintable()


def test_the_time_is_the_median_of_the_samples_that_the_pattern_finds(lab):
    script = 'echo time_us=9; for t in 3.5 1e1 2; do echo "Task Duration(us): $t"; done'
    [result] = measure(lab.write(KNOBS + MEASURE + r"time = 'Duration\(us\): (\S+)'", script), [BEST])
    assert (result.time_us, result.samples_us) == (3.5, (3.5, 10, 2))


def test_a_hung_command_is_killed_with_its_children(lab):
    daemon = "(setsid sleep 99 & echo $! >> pids); "
    script = daemon + "sleep 99 & echo $! >> pids; setsid sleep 99 & echo $! >> pids; echo waiting; wait"
    [result] = measure(lab.write(KNOBS + MEASURE + "timeout = 1", script), [BEST])
    assert result.status == Status.TIMEOUT
    assert result.detail.endswith("waiting")
    assert len(lab.lines("pids")) == 3
    wait_for(lambda: not any(map(is_running, lab.lines("pids"))), 20)


def test_a_child_that_outlives_its_command_neither_delays_it_nor_stays(lab):
    [result] = measure(lab.write(script="sleep 99 & echo $! > pids; echo time_us=2"), [BEST])
    assert result.time_us == 2
    wait_for(lambda: not is_running(lab.lines("pids")[0]), 20)


def test_a_command_dies_with_a_killed_tilewright(lab, cli):
    lab.write(script="echo $$ > pids; exec sleep 99")
    with cli.background("tune", "64x64x64", "--soc", "cpu", "--kernel", lab.path):
        [pid] = wait_for(lambda: lab.lines("pids"))
    wait_for(lambda: not is_running(pid), 20)


def test_builds_run_side_by_side_once_each_until_a_source_changes(lab):
    # Each build waits for the other, so one at a time would time out.
    build = (
        'echo $1 >> built.log; until [ $(wc -l < built.log) -ge 2 ]; do sleep 0.01; done; cp bench.sh "$2"'
    )
    (lab.folder / "build.sh").write_text(build)
    tilings = [{"rows": rows, "depth": depth} for rows in (4, 8) for depth in (3, 4)]
    for _ in range(2):
        results = measure(lab.write(KNOBS + BUILT + "build_timeout = 20"), tilings)
        assert [result.time_us for result in results] == [125, 116, 109, 100]
    assert sorted(lab.lines("built.log")) == ["4", "8"]
    assert measure(lab.write(KNOBS + BUILT, "echo time_us=7"), [BEST])[0].time_us == 7


def test_a_file_that_the_build_names_rebuilds_even_if_sources_omits_it(lab):
    text = KNOBS + '[measure]\nbuild = ["cp", "bench.sh", "{out}"]\nrun = ["sh", "{out}"]'
    assert [measure(lab.write(text, f"echo time_us={n}"), [BEST])[0].time_us for n in (1, 2)] == [1, 2]


def test_a_failed_build_is_a_compile_error_and_is_not_cached(lab):
    (lab.folder / "build.sh").write_text('cp bench.sh "$2"; cat licence')
    [failed] = measure(lab.write(KNOBS + BUILT), [BEST])
    assert failed.status == Status.COMPILE_ERROR
    assert "licence" in failed.detail
    (lab.folder / "licence").touch()
    assert measure(lab.path, [BEST])[0].time_us == 100


def test_a_build_in_place_comes_just_before_its_own_run(lab):
    commands = '[measure]\nbuild = ["sh", "-c", "echo time_us={rows} > made"]\nrun = ["cat", "made"]'
    results = measure(lab.write(KNOBS + commands), [{"rows": rows, "depth": 1} for rows in (2, 4, 2)])
    assert [result.time_us for result in results] == [2, 2, 4]


def test_two_runners_never_run_at_once(lab):
    lab.write(script="mkdir busy || exit 1; sleep 0.05; rmdir busy; echo time_us=1")
    results = []
    threads = [
        threading.Thread(target=lambda: results.extend(measure(lab.path, [BEST] * 3))) for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert [result.status for result in results] == [Status.OK] * 6


def test_a_missing_program_blames_no_tiling(lab):
    lab.write(KNOBS + '[measure]\nrun = ["./absent"]')
    with pytest.raises(InputError, match=r"measure\.run cannot be started: \./absent"):
        lab.tune()
    with Database(lab.db) as db, db.read() as connection:
        assert not list(measurements.of_soc(connection, CPU))


def test_tune_goes_on_past_failures_shows_them_and_serves_none(lab):
    faults = """case $1 in
        2) echo stuck; sleep 99;; 4) echo out of memory; exit 1;; 16) echo hello; exit;;
        8) echo time_us=1; echo status=wrong_result; exit;;
    esac
    """
    knobs = KNOBS.replace("[1, 2, 3, 4, 5, 6]", "[1]")
    lab.write(knobs + MEASURE + "timeout = 1", faults + "echo time_us=$((100 - $1))")
    [tuned] = lab.tune().tuned
    assert tuned.outcome.answer.tiling == {"rows": 32, "depth": 1}
    notes = "\n".join(tuned.outcome.notes)
    assert "2 crash, 1 timeout, 1 wrong_result" in notes
    assert "stuck" in notes


def test_a_failing_stock_tiling_stops_the_run_and_is_tried_again(lab):
    lab.write(script="echo x >> tried.log; cat licence || exit 1\n" + BOWL)
    with pytest.raises(InputError, match=r"(?s)stock tiling failed.*rows=1 depth=1.*licence"):
        lab.tune(["64x64x64", "32x32x32"])
    assert len(lab.lines("tried.log")) == 1
    (lab.folder / "licence").touch()
    [tuned] = lab.tune().tuned
    assert (tuned.outcome.answer.stock_us, tuned.outcome.notes) == (230, ())


def test_after_every_tiling_failed_a_mended_host_tries_them_again(lab):
    text = f'name = "acme.gemm"\n[knobs]\nrows = [1, 2, 4, 8, 16]\ndepth = [4]\n{MEASURE}'
    lab.write(text, "cat licence || exit 1\n" + BOWL)
    for _ in range(2):
        with pytest.raises(InputError, match=r"(?s)every tiling that was tried failed.*licence"):
            lab.tune()
    (lab.folder / "licence").touch()
    assert lab.tune().answers[0].tiling == BEST


def test_a_worker_refuses_a_stored_kernel_with_other_knobs_than_its_file(lab):
    file = use_kernel_file(lab.write(), None)
    register(kernel_of(Definition.parse({"name": "acme.gemm", "knobs": {"x": [1]}}), file.kernel.sources))
    with pytest.raises(InputError, match="other sources, commands or knobs"):
        CommandRunner(file).renewed()


def test_with_no_stock_nothing_is_a_baseline_and_only_total_failure_stops(lab):
    text = KNOBS.partition("[stock]")[0] + MEASURE
    lab.write(text)
    [answer] = lab.tune().answers
    assert (answer.tiling, answer.stock_us) == (BEST, None)
    lab.write(text, "exit 1")
    with pytest.raises(InputError, match="every tiling that was tried failed"):
        lab.tune(budget=3)


def test_what_no_command_uses_is_pointed_out(lab):
    lab.write(KNOBS + MEASURE.replace('"{depth}"', '"4"'))
    [tuned] = lab.tune(budget=2, trans_b=True).tuned
    assert tuned.outcome.notes == ("acme.gemm: its commands do not use {depth}, {trans_b}",)


def test_an_illegal_stock_tiling_and_an_unused_device_are_pointed_out(lab):
    lab.write(KNOBS.replace("rows = 1\n", "rows = 32\n") + MEASURE)
    [tuned] = lab.tune("8x64x64", soc="910b3", device=63, budget=2).tuned
    unused, stock = tuned.outcome.notes
    assert unused.endswith("do not use {device}")
    assert "its stock tiling is not legal here: the rule is that m % rows == 0" in stock


def function_results(lab, soc, rows):
    (lab.folder / "bench.py").write_text(FUNCTION)
    lab.write(KNOBS + '[measure]\nfunction = "bench.py:prepare"')
    problem = Problem(8, 24, 40, trans_b=True, bias=True)
    return measure(lab.path, [{"rows": each, "depth": 1} for each in rows], problem, soc)


def test_a_function_is_checked_and_timed(lab):
    right, wrong, raising = function_results(lab, CPU, (1, 2, 4))
    assert (right.status, wrong.status, raising.status) == (Status.OK, Status.WRONG_RESULT, Status.CRASH)
    assert min(right.samples_us) > 0.001
    assert raising.detail.endswith("ValueError: no such tile")


@needs_stand_ins
def test_a_function_gets_operands_on_the_npu(lab, monkeypatch):
    use_npu(monkeypatch, lab.folder)
    [result] = function_results(lab, get_soc("910b3"), (1,))
    assert result.status == Status.OK, result.detail
