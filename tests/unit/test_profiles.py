import csv
import random
import statistics
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces import InputError
from tests.support.workload_files import calls_by_key, operator, profile_text, read_text
from tuner.workloads import WorkloadOptions, read_workload
from tuner.workloads.builder import Median

MATMUL = operator("MatMulV3", "8,32;16,32", "8,16")


def read_shared(shared, prefix, **fields):
    (path,) = (shared / "profiles").glob(f"{prefix}*")
    return read_workload([str(path)], WorkloadOptions(fields))


@pytest.mark.parametrize(
    ("prefix", "problems", "calls"),
    [("llm_train", 14, 152), ("longcat", 9, 167), ("cnn", 9, 9), ("mlp", 1, 20)],
)
def test_real_profiles_give_their_problems(shared, prefix, problems, calls):
    counts = calls_by_key(read_shared(shared, prefix))
    assert (len(counts), sum(counts.values())) == (problems, calls)


def test_the_training_profile_keeps_times_and_says_what_it_assumed(shared):
    entries = {entry.problem.key: entry for entry in read_shared(shared, "llm_train").entries}
    square = entries["4096x1024x4096,dtype=bf16"]
    with (shared / "profiles" / "llm_train_bf16_kernel_details.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["Input Shapes"] == '"4096,4096;4096,1024"']
    times = [float(row["Duration(us)"]) for row in rows]
    assert square.usage.observed_us == pytest.approx(statistics.median(times))
    assert (square.total_us, square.usage.op_type) == (pytest.approx(sum(times)), "MatMulV2")
    assert "NN was assumed, not TN" in square.assumed[0]
    nz = entries["151936x1024x4096,dtype=bf16,format_a=nz,format_b=nz,trans_a=1"]
    assert "the NZ output was read as ND" in nz.assumed


def test_the_decode_profile_has_groups_scales_and_a_fused_operator(shared):
    workload = read_shared(shared, "longcat", active_groups=4)
    assert calls_by_key(workload).items() >= {
        ("4x128x512,batch=8,dtype=bf16", 28),
        ("4x12288x3072,dtype=int8,format_b=nz", 28),
        ("4x3072x6144,dtype=int8,format_b=nz,quant=per_token", 28),
        ("384x2048x3072,dtype=int8,format_b=nz,groups=32", 14),
        ("384x3072x1024,dtype=int8,format_b=nz,groups=32,quant=per_token", 14),
    }
    grouped = [entry for entry in workload.entries if entry.problem.groups > 1]
    assert [entry.problem.active_groups for entry in grouped] == [4, 4]
    assert "4 of 32 groups" in grouped[0].assumed[0]
    assert [(item.name, item.calls) for item in workload.skipped] == [("MlaPrologV3", 28)]


def test_a_profile_without_shapes_says_how_to_record_them(shared):
    with pytest.raises(InputError, match="record_shapes=True"):
        read_shared(shared, "level0")
    with pytest.raises(InputError, match="record_shapes=True"):
        read_text(profile_text(["MatMulV3", 10, *["N/A"] * 6]))


def quantised(extra_shapes, extra_types, out):
    shapes, types = f"8,64;64,32;{extra_shapes}", f"INT8;INT8;{extra_types}"
    return operator("QuantBatchMatmulV3", shapes, "8,32", types, out)


@pytest.mark.parametrize(
    ("row", "key"),
    [
        (operator("MatMul", "32,8;16,32", "8,16"), "8x16x32,trans_a=1,trans_b=1"),
        (operator("MatMulV2", "8,32;32,16;;", "8,16"), "8x16x32"),
        (operator("MatMulV3", "8,32;32,16", "8,16", out="FLOAT"), "8x16x32,out_dtype=fp32"),
        (operator("MatMulV3", "8,40;2,3,16,16", "8,20", formats="ND;FRACTAL_NZ"), "8x20x40,format_b=nz"),
        (
            operator("MatMul", "8,40;3,2,16,16", "8,20", formats="ND;FRACTAL_NZ"),
            "8x20x40,format_b=nz,trans_b=1",
        ),
        (operator("BatchMatMulV2", "2,3,8,32;2,3,32,16", "2,3,8,16"), "8x16x32,batch=6"),
        (operator("BatchMatMulV2", "8,32;3,32,16", "3,8,16"), "8x16x32,batch=3"),
        (operator("BatchMatMulV3", "3,8,32;32,16", "3,8,16"), "24x16x32"),
        (operator("TransposeBatchMatMul", "4,8,64;8,64,16", "4,8,16"), "4x16x64,batch=8"),
        (quantised("32", "FLOAT", "DT_BF16"), "8x32x64,dtype=int8,quant=per_channel"),
        (quantised("32;32", "FLOAT;INT32", "DT_BF16"), "8x32x64,bias=1,dtype=int8,quant=per_channel"),
        (quantised("32;32", "FLOAT;FLOAT", "DT_BF16"), "8x32x64,bias=1,dtype=int8,quant=per_channel"),
        (quantised("32;;;8", "FLOAT;FLOAT;INT32;FLOAT", "DT_BF16"), "8x32x64,dtype=int8,quant=per_token"),
        (quantised("32;32;8", "FLOAT;INT32;FLOAT", "DT_BF16"), "8x32x64,bias=1,dtype=int8,quant=per_token"),
        (quantised("32;32", "UINT64;FLOAT", "INT8"), "8x32x64,dtype=int8,out_dtype=int8,quant=per_channel"),
    ],
)
def test_an_operators_tensors_give_its_problem(row, key):
    assert calls_by_key(read_text(profile_text(row))) == {key: 1}


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (operator("FFN", "8,32;32,16;16,32", "8,32"), "fused"),
        (operator("MatMulV3", "8,32;33,16", "8,16"), "do not form"),
        (operator("MatMulV3", "-1,32;32,16", "-1,16"), "dynamic"),
        (operator("MatMulV3", "8,32;32,16", "8,16", "DOUBLE;DOUBLE"), "'DOUBLE' is not one of"),
        (operator("GroupedMatmul", "2,8,32;2,32,16", "2,8,16"), "groups that split"),
        (["MatMulV3", 10, *["N/A"] * 6], "not recorded"),
    ],
)
def test_a_matmul_that_gives_no_problem_is_listed_and_the_rest_are_read(row, reason):
    workload = read_text(profile_text(row, MATMUL, row))
    (skipped,) = workload.skipped
    assert (skipped.name, skipped.calls, skipped.total_us) == (row[0], 2, 20)
    assert reason in skipped.reason
    assert calls_by_key(workload) == {"8x16x32,trans_b=1": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (profile_text(MATMUL, operator("Add", "8", "8", time_us="fast")), r"line 3, column Duration\(us\)"),
        (profile_text(operator("MatMul", "8,x;16,32", "8,16")), "line 2, column Input Shapes"),
        (profile_text(MATMUL, MATMUL[:4]), "line 3, column Input Formats: is empty"),
        (profile_text(operator("Add", "8;8", "8")), "no matmul"),
    ],
)
def test_a_broken_profile_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=message):
        read_text(text)


def test_a_collective_that_is_listed_twice_counts_once():
    collective = ["HcomAllReduce", 30, *["N/A"] * 6]
    assert read_text(profile_text(MATMUL, collective, collective)).profiled_us == 40


def test_a_folder_counts_each_run_once(tmp_path):
    def calls_after_adding(*names):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(profile_text(MATMUL))
        return read_workload([str(tmp_path)], WorkloadOptions()).entries[0].usage.calls

    with pytest.raises(InputError, match="holds no kernel_details"):
        calls_after_adding()
    msprof = "rank0/PROF_1/mindstudio_profiler_output/op_summary"
    assert (
        calls_after_adding(f"{msprof}_slice_0_20260101120000.csv", f"{msprof}_slice_1_20260101120000.csv")
        == 2
    )
    assert calls_after_adding(f"{msprof}_slice_0_20260102120000.csv") == 2
    assert calls_after_adding("rank0/ASCEND_PROFILER_OUTPUT/kernel_details.csv") == 1
    assert calls_after_adding("rank1/ASCEND_PROFILER_OUTPUT/kernel_details.csv") == 2


@given(st.lists(st.floats(0.5, 1e6), min_size=1, max_size=60))
def test_the_median_of_few_times_is_exact(times):
    median = Median()
    for time_us in times:
        median.add(time_us, 1)
    assert median.value() == pytest.approx(statistics.median(times))


def test_a_long_profile_takes_no_more_memory_and_keeps_its_median(tmp_path):
    rng, peaks = random.Random(0), []
    for rows in (2_000, 32_000):
        times = [round(rng.gauss(100, 3), 6) for _ in range(rows)]
        path = tmp_path / "kernel_details.csv"
        path.write_text(profile_text(*([MATMUL[0], time_us, *MATMUL[2:]] for time_us in times)))
        tracemalloc.start()
        (entry,) = read_workload([str(path)], WorkloadOptions()).entries
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert entry.usage.observed_us == pytest.approx(statistics.median(times), rel=0.001)
    assert peaks[1] - peaks[0] < 8 * 30_000 / 2
