import csv
import io
import sqlite3

import pytest

from search_spaces import InputError, get_soc
from tests.support.workload_files import PROFILE_HEADER, calls_by_key, operator, profile_text, read_text
from tuner.workloads import WorkloadOptions, answered_share, coverage_text, plan, read_workload

MATMUL = operator("MatMulV3", "8,32;16,32", "8,16")


def read_path(path, **options):
    return read_workload([str(path)], WorkloadOptions(**options))


def with_columns(names, *rows):
    text = io.StringIO()
    csv.writer(text).writerows([[*PROFILE_HEADER, *names], *rows])
    return read_text(text.getvalue())


@pytest.mark.parametrize(
    ("name", "calls"),
    [
        ("mc2_twin.csv", {"64x256x512,dtype=bf16,trans_b=1": 1, "512x1024x256,dtype=bf16,trans_b=1": 1}),
        ("plain_other_name.csv", {"48x768x512,dtype=bf16,trans_b=1": 1}),
        ("profiler_db", {"64x256x512,trans_b=1": 2}),
        ("a5_mx_nz.csv", {"256x2048x1024,dtype=fp8,format_b=nz,quant=mx": 1}),
        ("a5_int8_per_token.csv", {"16x2048x1024,dtype=int8,format_b=nz,quant=per_token": 1}),
        (
            "w4a8_experts.csv",
            {
                "64x256x512,dtype=bf16,trans_b=1": 1,
                "96x512x256,dtype=int8,format_b=nz,groups=4,quant=per_token,weight_dtype=int4": 1,
                "96x512x512,dtype=int8,format_b=nz,groups=4,quant=per_token,weight_dtype=int4": 1,
            },
        ),
    ],
)
def test_the_shared_cases_give_their_problems(shared, name, calls):
    workload = read_path(shared / "cases" / "profiles" / name)
    assert (calls_by_key(workload), workload.skipped) == (calls, ())


def test_an_ai_cpu_twin_adds_no_time_and_the_fused_matmul_is_a_part(shared):
    workload = read_path(shared / "cases" / "profiles" / "mc2_twin.csv")
    assert [entry.total_us / workload.profiled_us for entry in workload.entries] == [0.5, 0.5]
    assert [entry.is_part for entry in workload.entries] == [False, True]
    assert "a part of a fused operator" in workload.entries[1].assumed[0]
    fused = operator("MatmulAllReduce", "8,32;32,16", "8,16")
    assert with_columns(["Task Type"], [*fused, "MIX_AIC"], [*fused, "AI_CPU"]).profiled_us == 10


def test_a_listed_projection_counts_against_the_share_that_is_answered(shared):
    planned = plan(read_path(shared / "cases" / "profiles" / "unlisted_projection.csv"), get_soc("910b3"))
    assert [item.name for item in planned.skipped] == ["Compressor"]
    assert "25.0% of the workload's matmul time, as profiled" in coverage_text(planned, get_soc("910b3"))


def test_without_a_profile_the_share_is_weighed_by_the_roofline():
    soc, text = get_soc("910b3"), "m,n,k,format_c,calls\n512,512,512,nd,1\n512,512,512,nz,3\n"
    assert answered_share(plan(read_text(text), soc, "catlass.basic"), soc) == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("op_type", "inputs", "types", "output", "key"),
    [
        ("BatchMatMulNd", "3,8,32;3,32,16", "", "3,8,16", "8x16x32,batch=3"),
        ("PpMatMulF16NdKernel", "8,32;32,16", "", "8,16", "8x16x32"),
        ("batch_matmul_transpose_0", "4,8,64;8,64,16;4,8,16", "", "4,8,16", "4x16x64,batch=8"),
        ("MatMulV2AiCore", "8,32;32,16", "", "8,16", "8x16x32"),
        ("aclnnMatmul_MatMulCommon_MatMulV2", "8,32;32,16", "", "8,16", "8x16x32"),
        ("MoeGroupedMatmul", "8,32;4,32,16;4,2", "FLOAT16;FLOAT16;INT64", "8,16", "8x16x32,groups=4"),
        ("AlltoAllAllGatherBatchMatMul", "8,6,16;2,32,48;", "", "2,24,48", "24x48x32,batch=2"),
        ("BatchMatMulReduceScatterAlltoAll", "2,24,48;2,48,32;2,16", "", "8,6,16", "24x32x48,batch=2"),
        (
            "GroupedMatmulAdd",
            "64,8;64,16;4;8,64",
            "FLOAT16;FLOAT16;INT64",
            "8,64",
            "8x16x16,batch=4,trans_a=1",
        ),
        (
            "GroupedMatmul",
            "64,8;64,16;;;;;;4",
            "FLOAT16;FLOAT16;;;;;;INT64",
            "32,16",
            "8x16x16,batch=4,trans_a=1",
        ),
        (
            "QuantBatchMatmulV3",
            "8,256;256,256;2,2;8,2",
            "INT8;INT8;FLOAT;FLOAT",
            "8,256",
            "8x256x256,dtype=int8,out_dtype=fp16,quant=per_token",
        ),
        (
            "GroupedMatmulFinalizeRouting",
            "8,32;4,32,16;4,16;;8;4;2,16;8;8;",
            "INT8;INT8;FLOAT;;FLOAT;INT64;DT_BF16;FLOAT;INT64",
            "2,16",
            "8x16x32,dtype=int8,groups=4,out_dtype=fp16,quant=per_token",
        ),
        (
            "GroupedMatmul",
            "8,64;2,16,64;;;;2,16,1,2;;2;8,1,2",
            "DT_FLOAT8_E4M3FN;DT_FLOAT4_E2M1;;;;DT_FLOAT8_E8M0;;INT64;DT_FLOAT8_E8M0",
            "8,16",
            "8x16x64,dtype=fp8,groups=2,out_dtype=fp16,quant=mx,trans_b=1,weight_dtype=fp4",
        ),
        ("GemmV2", "8,32;32,16;1;1;8,16", "", "8,16", "8x16x32"),
        ("AllGatherMatmul", "8,32;16,32;", "", "64,16", "64x16x32,trans_b=1"),
        ("MatmulAllReduce", "2,4,32;32,16;16", "FLOAT16;" * 3, "2,4,16", "8x16x32,bias=1"),
        ("MatmulAlltoAll", "8,32;32,16", "", "32,4", "8x16x32"),
        ("AlltoAllMatmul", "32,8;32,16", "", "8,16", "8x16x32"),
        ("AlltoAllvGroupedMatMul", "50,32;4,32,16", "", "70,16", "70x16x32,groups=4"),
        ("GroupedMatMulAlltoAllv", "70,32;4,32,16", "", "50,16", "70x16x32,groups=4"),
        ("GroupedMatmul", "64,32;64,16", "", "2,32,16", "32x16x32,batch=2,trans_a=1"),
        (
            "GroupedMatmulAdd",
            "64,8;64,16;4;32,16",
            "FLOAT16;FLOAT16;INT64",
            "32,16",
            "8x16x16,batch=4,trans_a=1",
        ),
        ("GroupedMatmul", "8,32;32,16;32,16;32,16;;;;;;3", "FLOAT16;" * 4, "8,16", "8x16x32,groups=3"),
        (
            "MatmulAllReduce",
            "8,32;32,16;;;;;16;8",
            "INT8;INT8;;;;;FLOAT;FLOAT",
            "8,16",
            "8x16x32,dtype=int8,out_dtype=fp16,quant=per_token",
        ),
        (
            "GroupedMatmulSwigluQuant",
            "8,32;4,32,16;4,16;8;;4",
            "INT8;INT8;FLOAT;FLOAT;;INT64",
            "8,8",
            "8x16x32,dtype=int8,groups=4,out_dtype=fp16,quant=per_token",
        ),
        (
            "WeightQuantBatchMatmulV2",
            "8,32;32,16;16;16;;;",
            "FLOAT16;INT8;FLOAT16;FLOAT16",
            "8,16",
            "8x16x32,quant=per_channel,weight_dtype=int8",
        ),
        (
            "WeightQuantBatchMatmulV2",
            "8,32;32,2;16;;;;16",
            "FLOAT16;INT32;FLOAT16;;;;FLOAT16",
            "8,16",
            "8x16x32,bias=1,quant=per_channel,weight_dtype=int4",
        ),
        (
            "GroupedMatmul",
            "8,32;2,32,16;;;;2,16;2,16;2;",
            "FLOAT16;INT8;;;;FLOAT16;FLOAT16;INT64",
            "8,16",
            "8x16x32,groups=2,quant=per_channel,weight_dtype=int8",
        ),
        (
            "QuantBatchMatmulV4",
            "8,64;16,64;8,1,2;16,1,2",
            "DT_FLOAT8_E4M3FN;DT_FLOAT4_E2M1;DT_FLOAT8_E8M0;DT_FLOAT8_E8M0",
            "8,16",
            "8x16x64,dtype=fp8,out_dtype=fp16,quant=mx,trans_b=1,weight_dtype=fp4",
        ),
    ],
)
def test_other_operators_give_their_matmul(op_type, inputs, types, output, key):
    row = operator(op_type, inputs, output, types or "FLOAT16;FLOAT16")
    assert calls_by_key(read_text(profile_text(row))) == {key: 1}


def test_whatever_keeps_the_cube_busy_is_listed(shared):
    new, add = operator("NewThing", "8,32", "8,32"), operator("Add", "8;8", "8")
    by_ratio = with_columns(["aic_mac_ratio"], [*MATMUL, 0.5], [*new, 0.3], [*new, 0.3], [*add, 0])
    assert [(item.name, item.calls, item.total_us) for item in by_ratio.skipped] == [("NewThing", 2, 20)]
    by_core = with_columns(["Accelerator Core"], [*new, "MIX_AIC"], [*add, "AI_VECTOR_CORE"])
    assert [item.name for item in by_core.skipped] == ["NewThing"]
    assert not with_columns(["Accelerator Core"], [*MATMUL, "AI_CORE"], [*add, "AI_CORE"]).skipped
    training = read_path(shared / "profiles" / "llm_train_bf16_kernel_details.csv")
    assert {item.name for item in training.other_cube_work} == {
        "FlashAttentionScore",
        "FlashAttentionScoreGrad",
    }


def test_msprof_analyzes_lower_case_columns_are_read():
    lower = profile_text(MATMUL).replace("Type,Duration(us)", "op_type,task_duration").split("\n", 1)
    (entry,) = read_text(f"{lower[0].lower().replace(' ', '_')}\n{lower[1]}").entries
    assert (entry.problem.key, entry.usage.observed_us) == ("8x16x32,trans_b=1", 10)


@pytest.mark.parametrize(
    ("prefix", "possible", "impossible"),
    [
        ("longcat", ("910_9382", "910B2"), ("910B3", "910B1", "950DT_9591")),
        ("llm_train", ("910B4",), ("910B2", "950DT_9582")),
        ("mlp", ("910B3",), ("910B2", "910B4")),
    ],
)
def test_a_chip_that_the_profile_cannot_be_from_gets_a_warning(shared, prefix, possible, impossible):
    workload = read_path(next((shared / "profiles").glob(f"{prefix}*")))
    warned = [name for name in possible + impossible if workload.chip.doubt(get_soc(name))]
    assert tuple(warned) == impossible
    assert any("check --soc" in note for note in plan(workload, get_soc(impossible[0])).notes)


def test_an_option_that_a_profile_does_not_take_gets_a_note():
    notes = read_text(profile_text(MATMUL), fields={"dtype": "bf16"}, tp=2).notes
    assert [note.split()[0] for note in notes] == ["--dtype", "--tp"]


def write_database(path):
    strings = ["MatMulV3", '"8,32;16,32"', "FLOAT16;FLOAT16", "ND;ND", '"8,16"', "FLOAT16", "ND"]
    strings += ["aic_mac_ratio_extra", "aic_total_cycles", "aic_total_time", "hcom_allReduce_"]
    with sqlite3.connect(path) as db:
        db.executescript("""
            CREATE TABLE STRING_IDS(id INTEGER PRIMARY KEY, value);
            CREATE TABLE COMPUTE_TASK_INFO(globalTaskId, blockNum, opType, inputShapes, inputDataTypes,
                inputFormats, outputShapes, outputDataTypes, outputFormats, blockDim);
            INSERT INTO COMPUTE_TASK_INFO VALUES (7, 24, 0, 1, 2, 3, 4, 5, 6, NULL);
            CREATE TABLE TASK(globalTaskId, startNs, endNs);
            INSERT INTO TASK VALUES (7, 90000, 102000), (7, 0, 12000);
            CREATE TABLE TASK_PMU_INFO(globalTaskId, name, value);
            INSERT INTO TASK_PMU_INFO VALUES (7, 7, 0.5), (7, 8, 444000), (7, 9, 10000);
            CREATE TABLE COMMUNICATION_OP(opType, startNs, endNs);
            INSERT INTO COMMUNICATION_OP VALUES (10, 20000, 26000);
        """)
        db.executemany("INSERT INTO STRING_IDS VALUES (?, ?)", enumerate(strings))
    db.close()
    return path


def test_the_database_gives_counters_collectives_and_a_graphs_replays(tmp_path):
    seen = []
    write_database(tmp_path / "msprof_20260101120000.db")
    workload = read_path(tmp_path, on_task=lambda task, _: seen.append(task.get("aic_mac_ratio")))
    assert seen == ["0.5", "", "0.5"]
    assert (calls_by_key(workload), workload.profiled_us) == ({"8x16x32,trans_b=1": 2}, 30)
    assert {soc.name for soc in workload.chip.socs} == {"Ascend910B1", "Ascend910_9391", "Ascend910_9392"}


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("DROP TABLE TASK", "no operators in it"),
        ("DROP TABLE TASK; CREATE VIEW TASK AS SELECT 7 globalTaskId, 0 startNs, 1 endNs", "no operators"),
        ("DELETE FROM STRING_IDS WHERE id BETWEEN 1 AND 6", "record_shapes=True"),
    ],
)
def test_another_database_is_refused(tmp_path, script, message):
    db = sqlite3.connect(write_database(tmp_path / "a.db"))
    db.executescript(script)
    db.close()
    with pytest.raises(InputError, match=message):
        read_text((tmp_path / "a.db").read_bytes())


def test_a_database_that_was_cut_short_is_refused(tmp_path):
    with pytest.raises(InputError, match="damaged SQLite database"):
        read_text(write_database(tmp_path / "a.db").read_bytes()[:5000])
