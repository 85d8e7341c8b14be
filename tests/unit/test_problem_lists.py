import io
import os

import pytest

from search_spaces import FieldError, InputError, get_soc
from search_spaces.values import parse_counts
from tests.support.processes import ROOT
from tests.support.workload_files import calls_by_key, read_text
from tuner.formats import sheets
from tuner.workloads import WorkloadOptions, plan, read_upload, read_workload, reading
from tuner.workloads import builder as builder

CLEAN = "m,n,k,dtype,trans_b,calls\n4096,512,64,fp16,1,3\n16,32,48,bf16,0,1\n"
EXPECTED = {"4096x512x64,trans_b=1": 3, "16x32x48,dtype=bf16": 1}
SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal comma": CLEAN.replace(",", ";").replace("4096", "4096,0"),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals and spaces": CLEAN.upper().replace(",", " , ").replace("TRANS_B", "Trans B"),
    "quoted": CLEAN.replace("fp16", ' "fp16"'),
    "empty rows": CLEAN.replace("\n", "\n\n,,,\n"),
    "title": 'My "layers", 2026\n\n' + CLEAN,
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "total": CLEAN + "Total,544,112,,,4\n",
    "joined": CLEAN.replace("\n16", "\n\ufeffm,n,k,dtype,trans_b,calls\n16"),
    "floats": CLEAN.replace("4096", "4096.0"),
    **{flag: CLEAN.replace(",1,3", f",{flag},3") for flag in ("TRUE", "yes")},
    **{name: CLEAN.replace("fp16", name) for name in ("float16", "half", "FLOAT16", "torch.float16")},
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_list_reads_the_same_however_it_was_saved(form):
    assert calls_by_key(read_text(SAVED_AS[form])) == EXPECTED


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("m,n,k\n1,2,3\n\n4.096,2,3\n", "line 4, column m: '4.096'"),
        ("m;n;k\n4,000;2;3\n", "line 2, column m"),
        ("m,n,k\n4,096,2,3\n", "line 2, column 4: the header has only 3"),
        ("title\nm,n,k,dtype\n1,2,3,fp17\n", "line 3, column dtype"),
        ("m,n,k\n1,2\n", "line 2, column k: is required"),
        ("m,n,k,calls\n1,2,3,0\n", "line 2, column calls"),
        ("m,n,k,M\n1,2,3,4\n", "line 1, column 4: 'm' is also column 1"),
        ("m,n,dtype\n1,2,fp16\n", "line 1, column k: is missing"),
        ('m,n,k,note\n1,2,3,"open\n4,5,6,x\n', "line 2, column 4: a quote is left open"),
        ('note,m,n,k\n"two\nlines",1,2,3\nx,1,2,0\n', "line 4, column k"),
        ("m,n,k\n", "a header and no problems"),
        ("", "found no header"),
        (CLEAN.encode("utf-16"), "is not UTF-8"),
        (CLEAN.encode("utf-16-le"), "is not UTF-8"),
        ("m,n,k,layer\n1,2,3,层\n".encode("gbk"), r"is not UTF-8 text \(line 2, character 7"),
        pytest.param("m,n,k\n" + "1" * 2**21, "line 2: over 1,048,576 characters", id="long line"),
    ],
)
def test_a_broken_list_is_refused_with_its_place(text, message):
    with pytest.raises(InputError, match=f"^file.csv.*{message}"):
        read_text(text)


def test_equal_problems_merge_across_shapes_and_files(tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN)
    sources = [str(tmp_path / "a.csv"), "16x32x48", "16X32X48"]
    workload = read_workload(sources, WorkloadOptions({"dtype": "bf16"}))
    assert calls_by_key(workload) == EXPECTED | {"16x32x48,dtype=bf16": 3}
    assert workload.profiled_us is None


def test_options_fill_only_what_a_row_leaves_out():
    text = "m,n,k,dtype,groups\n1,2,3,,\n64,2,3,fp32,8\n"
    plain, grouped = read_text(text, fields={"dtype": "bf16", "active_groups": 2}).entries
    assert (plain.problem.dtype, plain.problem.active_groups) == ("bf16", 0)
    assert (grouped.problem.dtype, grouped.problem.active_groups) == ("fp32", 2)
    with pytest.raises(FieldError, match=r"^dtype"):
        read_text(text, fields={"dtype": "fp17"})


def test_a_misspelt_column_is_pointed_out_and_others_are_not():
    (entry,) = read_text("m,n,k,dtpye,comment,layer\n1,2,3,bf16,hello,q\x1b\n").entries
    assert entry.assumed == ("column 'dtpye' was ignored; the field is called dtype",)
    assert entry.layers == ("q",)


@pytest.mark.parametrize("source", ["", "128x128", "no/such.csv", "x" * 5000, "a\0b"])
def test_a_source_that_is_nothing_says_what_it_could_be(source):
    with pytest.raises(InputError, match="neither a file nor a shape"):
        read_workload([source], WorkloadOptions())


def test_a_pipe_is_refused_without_waiting_for_it(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="not a plain file"):
        read_workload([str(tmp_path / "pipe")], WorkloadOptions())


def test_an_uploads_name_is_never_a_path(tmp_path):
    other = tmp_path / "other.csv"
    other.write_text("m,n,k\n9,9,9\n")
    assert calls_by_key(read_text(CLEAN, name=str(other))) == EXPECTED
    assert other.read_text() == "m,n,k\n9,9,9\n"


def test_the_limits_refuse_by_name(tmp_path, monkeypatch):
    huge = tmp_path / "huge.csv"
    huge.touch()
    os.truncate(huge, sheets.MAX_FILE_BYTES + 1)
    with pytest.raises(InputError, match="limit of 16 GiB"):
        read_workload([str(huge)], WorkloadOptions())
    monkeypatch.setattr(builder, "MAX_PROBLEMS", 1)
    with pytest.raises(InputError, match="line 3: a workload holds at most 1 distinct"):
        read_text(CLEAN)
    monkeypatch.setattr(reading, "MAX_UPLOAD_BYTES", 1 << 20)
    with pytest.raises(InputError, match="limit of 1 MiB"):
        read_upload("big", io.BytesIO(b"\n" * (2 << 20)), WorkloadOptions())


def test_a_plan_keeps_what_no_kernel_takes_with_the_reason():
    workload = read_text("m,n,k,dtype,calls\n64,64,64,fp16,2\n64,64,64,int4,5\n")
    found = plan(workload, get_soc("910b3"), "catlass.basic", "warm")
    ((target,),) = (job.targets for job in found.jobs)
    assert (target.problem.key, target.kernel.name, target.l2) == ("64x64x64", "catlass.basic", "warm")
    (skipped,) = found.skipped
    assert skipped.calls == 5
    assert "does not take int4" in skipped.reason
    with pytest.raises(FieldError, match="unknown kernel"):
        plan(workload, get_soc("910b3"), "cutlass", "cold")


def test_the_example_is_wholly_tunable():
    workload = read_workload([str(ROOT / "examples" / "llama3_8b.csv")], WorkloadOptions())
    assert len(plan(workload, get_soc("910b3"), "catlass").jobs) == len(workload.entries) == 18


def read_case(shared, name):
    return read_workload([str(shared / "cases" / "imports" / name)], WorkloadOptions())


def test_a_list_that_was_cut_short_is_refused(shared):
    with pytest.raises(InputError, match="line 3, column k: the last row is short and has no line end"):
        read_case(shared, "cut_short.csv")
    assert calls_by_key(read_text(CLEAN.rstrip())) == EXPECTED
    assert calls_by_key(read_text("m,n,k,dtype\n1,2,3\n")) == {"1x2x3": 1}


def test_notes_name_the_rows_and_columns_that_were_not_read(shared):
    workload = read_case(shared, "sum_row.csv")
    assert [entry.layers for entry in workload.entries] == [("sum",), ("q",)]
    assert workload.notes[0].endswith("left out line 3, as a total")
    (note,) = read_case(shared, "ignored_columns.csv").notes
    assert note.endswith("ignored the columns 'Precision', 'transpose_b' and 'B'")
    assert read_text(SAVED_AS["joined"]).notes == ("file.csv: left out line 3, as a repeated header",)
    assert read_text("layer,m,n,k,calls\nq,1,2,3,4\nSum,,,,4\n").notes == (
        "file.csv: left out line 3, as a total",
    )
    assert read_text(CLEAN).notes == ()


@pytest.mark.parametrize(
    ("times", "read"),
    [
        (("1.748", "998,5"), None),
        (("1.748", "998"), None),
        (("1.748", "998.5"), ["1.748", "998.5"]),
        (("1,748", "0.125"), ["1.748", "0.125"]),
    ],
)
def test_a_point_among_semicolons_is_a_decimal_mark_only_where_the_file_shows_it(tmp_path, times, read):
    (tmp_path / "a.csv").write_text("m;time_us\n" + "".join(f"1;{time}\n" for time in times))
    rows = list(sheets.open_sheet(tmp_path / "a.csv", lambda keys: "m" in keys, "m"))
    if read:
        assert [row["time_us"] for row in rows] == read
    else:
        with pytest.raises(InputError, match=r"csv, line 2, column time_us: '1.748' is ambiguous"):
            rows[0]["time_us"]


@pytest.mark.parametrize("start", [b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"PK\x03\x04\x14\0", b"\x1f\x8b\x08\0"])
def test_a_binary_file_is_not_told_to_become_utf_8(start):
    with pytest.raises(InputError, match="is a binary file"):
        read_text(start)


def test_a_thousands_separator_is_not_taken_for_two_counts():
    assert parse_counts("tokens", "1,16, 128 4096") == (1, 16, 128, 4096)
    with pytest.raises(FieldError, match="thousands separator"):
        parse_counts("tokens", "1,024")


def test_with_no_kernel_named_a_refused_problem_goes_to_another_family():
    workload, soc = read_text("m,n,k,format_a\n64,64,64,nd\n1,64,64,vector\n"), get_soc("910b3")
    found = plan(workload, soc)
    assert [job.targets[0].kernel.family for job in found.jobs] == ["catlass", "ascendc"]
    assert "1 problem that no catlass kernel takes went to the ascendc family" in found.notes[0]
    named = plan(workload, soc, "catlass")
    assert (len(named.jobs), len(named.skipped), named.notes) == (1, 1, ())


def test_a_column_without_a_name_is_noted_by_its_number():
    assert read_text("m,,n,k\n1,bf16,2,3\n").notes == ("file.csv: ignored the column 2 (no name)",)
