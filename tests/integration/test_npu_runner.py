import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from db import Status
from search_spaces import FieldError, InputError, get_soc
from tests.support import npu
from tests.support.npu import SOC, bank_tiling, is_running, recorded_pids, target
from tests.support.processes import ROOT, wait_for
from tilewright_client._npu.build import Compiler, SetupError
from tuner.runners.npu import open_npu_runner
from tuner.runners.npu.builds import built
from tuner.runners.npu.device import Device, DeviceError
from tuner.runners.npu.runner import CONVERSION_TIME, SKEWED_TIME, VENDOR_SKEWED_TIME, VENDOR_TIME

pytestmark = npu.needs_stand_ins
BASIC = target("catlass.basic")
PER_TOKEN = {"dtype": "int8", "quant": "per_token"}


@pytest.fixture(scope="module")
def host(tmp_path_factory):
    folder = tmp_path_factory.mktemp("npu")
    with pytest.MonkeyPatch.context() as patch:
        npu.use_npu(patch, folder)
        yield folder


@pytest.fixture(scope="module")
def runner(host):
    with open_npu_runner(SOC, 0, None) as opened:
        yield opened


def measure(runner, target, best_us=None, **changes):
    [result] = runner.measure(target, [target.stock() | changes], best_us)
    return result


def compiles(host):
    return len((host / "compiles").read_text().splitlines()) if (host / "compiles").exists() else 0


def test_a_result_has_its_samples_versions_and_torch_npus_time(runner):
    result = measure(runner, BASIC)
    assert (result.status, result.l2, result.tiling) == (Status.OK, "cold", BASIC.stock())
    assert result.samples_us == pytest.approx([23] * 15)
    assert result.time_us == pytest.approx(23)
    assert float(result.extra[VENDOR_TIME]) == pytest.approx(25)
    assert result.toolchain == runner.toolchain
    assert runner.toolchain.startswith("CANN 8.5.0, torch_npu 2.9.0, CATLASS 1.6.0+")
    assert result.method == runner.method == "task_duration"


@pytest.mark.parametrize(
    ("variable", "value"), [("STAND_IN_PROFILER", "absent"), ("TILEWRIGHT_TIMING", "events")]
)
def test_with_no_profiler_a_sample_is_a_pair_of_events_less_an_empty_pair(host, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    with open_npu_runner(SOC, 0, None) as runner:
        result = measure(runner, BASIC)
    assert (result.method, result.time_us) == ("events", pytest.approx(23))


def test_a_refused_launch_and_a_blind_profiler_are_the_hosts_faults(runner, monkeypatch):
    with pytest.raises(DeviceError, match="ACL error 107000"):
        measure(runner, BASIC, cores=npu.NOT_LAUNCHED)
    monkeypatch.setenv("STAND_IN_PROFILER", "blind")
    with pytest.raises(DeviceError, match="TILEWRIGHT_TIMING=events"):
        measure(runner, BASIC)


def test_groups_are_checked_and_timed_under_an_even_and_a_skewed_load(runner):
    case = target("catlass.grouped", groups=4, **PER_TOKEN)
    beside = {name: float(value) for name, value in measure(runner, case).extra.items()}
    # The busiest group has 6 rows, or 11. The bf16 scales and the group list are converted.
    assert beside == {VENDOR_TIME: 31, VENDOR_SKEWED_TIME: 36, SKEWED_TIME: 23, CONVERSION_TIME: 4}
    wrong = measure(runner, case, cores=npu.EVEN_ONLY)
    assert wrong.status == Status.WRONG_RESULT and wrong.detail.startswith("under a skewed load")


def test_canns_grouped_operator_is_timed_with_each_hint(runner):
    case = target("cann.grouped", groups=4, bias=True, **PER_TOKEN)
    results = runner.measure(case, [{"tuning_config": hint} for hint in (0, 6)])
    assert [(result.time_us, float(result.extra[VENDOR_TIME])) for result in results] == [(31, 31), (27, 31)]


def test_a_warm_sample_follows_a_launch_and_a_cold_one_an_eviction(runner):
    assert measure(runner, replace(BASIC, l2="warm")).time_us == pytest.approx(18)


@pytest.mark.parametrize(
    "case",
    [
        target("catlass.basic", "1x1x1"),
        target("catlass.basic", "300x17x33", dtype="bf16", trans_a=True, bias=True),
        target("catlass.basic", batch=3, dtype="int8", trans_b=True),
        target("catlass.optimized", "24x40x70", format_a="nz", format_b="nz", trans_b=True),
        target("catlass.splitk", "3x5x20000", dtype="fp32"),
        target("catlass.splitk", out_dtype="fp32"),
        target("catlass.streamk"),
        target("catlass.quant", format_b="nz", **PER_TOKEN),
        target("catlass.quant", dtype="int8", quant="per_channel", out_dtype="fp32"),
        target("catlass.dynamic", out_dtype="fp16", trans_b=True, **PER_TOKEN),
        target(
            "catlass.quant_bias", "150x40x64", dtype="int8", quant="per_channel", out_dtype="fp16", bias=True
        ),
        target("catlass.grouped", groups=5, active_groups=3, trans_b=True),
        target("catlass.grouped", "3x32x64", groups=8, format_b="nz", **PER_TOKEN),
    ],
    ids=lambda case: f"{case.kernel.name}-{case.problem.key}",
)
def test_a_right_kernel_and_torch_npu_both_pass_the_check(runner, case):
    assert runner.refusal(case) is None
    result = measure(runner, case, cores=20)
    assert (result.status, result.detail) == (Status.OK, "")
    assert VENDOR_TIME in result.extra


@pytest.mark.parametrize(
    ("case", "fault", "detail"),
    [
        (BASIC, npu.WRONG, "row 12, column 0 is"),
        (target("catlass.basic", "4x8x16384"), npu.WRONG, "row 2, column 0 is"),
        (BASIC, npu.SKIPS_LAST, "row 23, column 39 is nan"),
        (target("catlass.basic", batch=3, dtype="int8", trans_b=True), npu.SKIPS_LAST, "row 71, column 39"),
        (target("catlass.basic", batch=3, dtype="int8", trans_b=True), npu.WRONG, "row 36, column 0"),
        (BASIC, npu.OVERRUNS, "past the end"),
        (BASIC, npu.SPOILS_INPUT, "row 0, column 0 is 999"),
    ],
)
def test_one_wrong_element_is_found_and_the_next_candidate_is_not_blamed(runner, case, fault, detail):
    results = list(runner.measure(case, [case.stock() | {"cores": cores} for cores in (20, fault, 19)]))
    assert [result.status for result in results] == [Status.OK, Status.WRONG_RESULT, Status.OK]
    assert detail in results[1].detail
    assert (results[1].time_us, results[1].samples_us) == (None, ())


def test_the_child_is_replaced_after_a_crash_and_after_a_device_error(runner):
    tilings = [BASIC.stock() | {"cores": cores} for cores in (npu.CRASHES, npu.DEVICE_ERROR, 20)]
    crashed, failed, right = runner.measure(BASIC, tilings)
    assert (crashed.status, failed.status, right.status) == (Status.CRASH, Status.CRASH, Status.OK)
    assert "Abort" in crashed.detail
    assert "507015" in failed.detail


def test_a_signal_from_outside_is_not_the_candidates_crash(runner):
    case = target("cann.matmul")
    list(runner.measure(case, [None]))
    child = runner._session._child._process
    child.terminate()
    assert [result.status for result in runner.measure(case, [None])] == [Status.OK]
    child.kill()
    with pytest.raises(DeviceError, match="Killed"):
        list(runner.measure(case, [None]))


def test_a_hang_is_recorded_and_its_whole_group_killed(runner, host, monkeypatch):
    measure(runner, BASIC)
    with monkeypatch.context() as patch:
        patch.setattr("tuner.runners.npu.session.TIMEOUT_S", 2)
        assert measure(runner, BASIC, cores=npu.HANGS).status == Status.TIMEOUT
    pids = recorded_pids(host / "hung.pids")
    assert len(pids) == 2
    wait_for(lambda: not any(map(is_running, pids)))
    assert measure(runner, BASIC).status == Status.OK


def test_a_hung_child_dies_with_its_parent_and_the_device_is_free_again(runner, host, tmp_path):
    script = (
        "from tests.support import npu; from tuner.runners.npu import open_npu_runner\n"
        "t = npu.target('catlass.basic')\n"
        "list(open_npu_runner(npu.SOC, 0, None).measure(t, [t.stock() | {'cores': npu.HANGS}]))"
    )
    measure(runner, BASIC)
    environment = os.environ | npu.npu_environment(host) | {"STAND_IN_RECORDS": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], cwd=ROOT, env=environment) as parent:
        try:
            pids = wait_for(lambda: recorded_pids(tmp_path / "hung.pids"))
            with ThreadPoolExecutor() as pool:
                waiting = pool.submit(measure, runner, BASIC)
                with pytest.raises(TimeoutError):
                    waiting.result(timeout=0.5)
                parent.send_signal(signal.SIGKILL)
                assert waiting.result().status == Status.OK
        finally:
            parent.kill()
    wait_for(lambda: not any(map(is_running, pids)))


def test_the_lock_follows_the_physical_device(host, monkeypatch):
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "4,6")
    with Device(0, None).locked(), Device(1, None).locked():
        assert (host / "tilewright-npu-4").exists() and (host / "tilewright-npu-6").exists()


def test_a_clearly_slow_candidate_gets_one_round(runner):
    tilings = [BASIC.stock() | {"cores": cores} for cores in (20, npu.SLOW)]
    assert [len(result.samples_us) for result in runner.measure(BASIC, tilings)] == [15, 5]
    assert len(measure(runner, BASIC, best_us=10).samples_us) == 5


def test_a_compile_error_is_a_result_and_the_batch_goes_on(runner):
    tilings = [BASIC.stock() | {"swizzle_offset": npu.COMPILE_ERROR}, BASIC.stock()]
    results = {result.status: result for result in runner.measure(BASIC, tilings)}
    assert results.keys() == {Status.COMPILE_ERROR, Status.OK}
    assert "static assertion failed" in results[Status.COMPILE_ERROR].detail


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo 'error: unable to open output file: No space left on device'; exit 1", "No space left"),
        ("echo 'kernel.cpp:4:10: fatal error: acl/acl.h file not found'; exit 1", "acl.h"),
        ("echo 'ld.lld: error: unable to find library -lruntime'; exit 1", "-lruntime"),
        ("kill -9 $$", "status -9"),
        ("echo 'no library' > kernel.so", "cannot load a compiled kernel"),
    ],
)
def test_a_fault_of_the_host_is_never_a_tilings_result(runner, monkeypatch, script, cause):
    monkeypatch.setattr(runner._compiler, "command", ["sh", "-c", script])
    with pytest.raises(DeviceError, match=cause):
        measure(runner, BASIC)


def test_the_dynamic_kernel_compiles_once_for_all_tilings_and_shapes(runner, host):
    before = compiles(host)
    for shape in ("24x40x64", "48x16x600"):
        case = target("catlass.dynamic", shape)
        base = case.stock() | {"cores": 20, "serial": 0, "pad_a": 0, "pad_b": 0, "l1_k": 64, "l0_k": 64}
        tilings = [base, base | {"serial": 2, "pad_b": 3}, base | {"l1_m": 16, "l0_m": 16, "serial": 4}]
        assert {result.status for result in runner.measure(case, tilings)} == {Status.OK}
    assert compiles(host) == before + 1


def test_the_cache_is_keyed_on_source_flags_compiler_and_headers(host, tmp_path, monkeypatch):
    source = BASIC.kernel.device_program(BASIC.problem, BASIC.soc, BASIC.stock()).source
    libraries = [Compiler(2201).build(source)]
    before = compiles(host)
    assert Compiler(2201).build(source) == libraries[0]
    assert compiles(host) == before
    libraries += [Compiler(2201).build(source + "\n"), Compiler(3510).build(source)]
    monkeypatch.setenv("STAND_IN_CANN", "9.0.0")
    libraries.append(Compiler(2201).build(source))
    header = tmp_path / "include/catlass/catlass.hpp"
    header.parent.mkdir(parents=True)
    monkeypatch.setenv("CATLASS_HOME", str(tmp_path))
    for text in ("// one", "// two"):
        header.write_text(text)
        libraries.append(Compiler(2201).build(source))
    assert len(set(libraries)) == 6


def test_a_hung_compiler_holds_up_no_other_and_ends_with_the_batch(host, tmp_path, monkeypatch):
    monkeypatch.setenv("STAND_IN_RECORDS", str(tmp_path))
    hanging = BASIC.stock() | {"swizzle_offset": npu.COMPILER_HANGS}
    batch = built(lambda: Compiler(2201), BASIC, [hanging, BASIC.stock()])
    assert next(batch)[0] == BASIC.stock()
    [pid] = wait_for(lambda: recorded_pids(tmp_path / "compiler.pid"))
    batch.close()
    wait_for(lambda: not is_running(pid))
    with pytest.raises(SetupError, match="stopped after"):
        Compiler(2201, timeout_s=0.2).build(
            BASIC.kernel.device_program(BASIC.problem, BASIC.soc, hanging).source
        )


@pytest.mark.parametrize(
    "case",
    [
        target("cann.matmul", bias=True, dtype="bf16", format_b="nz"),
        target("cann.quant", dtype="int8", batch=2),
        target("cann.quant", dtype="int8", quant="per_channel", out_dtype="int8", bias=True),
        target("cann.quant", dtype="int8", quant="per_channel", out_dtype="fp16"),
        target("cann.quant", trans_b=True, **PER_TOKEN),
    ],
    ids=lambda case: case.problem.key,
)
def test_canns_own_tiling_is_checked_and_timed(runner, case):
    [result] = runner.measure(case, [None])
    assert (result.status, result.detail, result.tiling) == (Status.OK, "", None)
    assert result.time_us == pytest.approx(25)


def test_a_bank_row_is_proven_from_the_log_and_timed_without_it(runner):
    case = target("cann.matmul")
    tilings = [bank_tiling(case, usedCoreNum=20), bank_tiling(case, usedCoreNum=npu.WRONG), None]
    stock, right, wrong = runner.measure(case, tilings)
    assert (stock.tiling, stock.time_us) == (None, pytest.approx(25))
    assert (right.tiling, right.time_us) == (tilings[0], pytest.approx(17))
    assert wrong.status == Status.WRONG_RESULT


def test_an_ignored_row_is_never_a_timing_and_ends_the_batch(runner):
    case = target("cann.quant", "8x64x64", dtype="int8")
    [result] = runner.measure(case, [bank_tiling(case)] * 3)
    assert (result.status, result.time_us) == (Status.NOT_APPLIED, None)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        (target("ascendc.matmul"), "no device path"),
        (target("catlass.optimized", dtype="fp32", format_b="nz"), "fp32 NZ"),
        (target("catlass.basic", "30000x30000x16"), "memory"),
        (target("catlass.basic", soc=get_soc("910b4")), "not an Ascend910B4"),
        (target("cann.matmul", soc=SOC.limited(8)), "only on all cores"),
    ],
)
def test_refusals(runner, case, reason):
    assert reason in runner.refusal(case)


def test_an_illegal_tiling_never_reaches_the_device(runner):
    with pytest.raises(FieldError, match="fit in L1"):
        measure(runner, BASIC, l1_k=4096)


def test_another_chip_and_a_missing_python_are_errors(host):
    with pytest.raises(FieldError, match="is an Ascend910B3, not an Ascend910B4"):
        open_npu_runner(get_soc("910b4"), 0, None)
    with pytest.raises(FieldError, match="is not a program"):
        open_npu_runner(SOC, 0, Path("no/such/python"))
    with pytest.raises(InputError, match="cannot use NPU 0: the process ended"):
        open_npu_runner(SOC, 0, Path("false"))
