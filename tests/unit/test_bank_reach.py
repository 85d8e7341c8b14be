import pytest

from db.usage import Usage
from search_spaces import SOCS, Problem, get_soc
from search_spaces.soc import ARCH_950
from tests.support.workload_files import operator, profile_text, read_text
from tuner.workloads import Entry
from tuner.workloads.bank_shares import entry_reach, time_shares

A2 = get_soc("910b3")


@pytest.mark.parametrize(
    ("key", "op_type", "verdict", "why"),
    [
        ("512x512x512", "MatMulV3", "yes", "ran as MatMulV3"),
        ("512x512x512", "MatMulV2", "no", "ran as MatMulV2"),
        ("512x512x512", "MatMulV2/MatMulV3", "unknown", "some of its calls"),
        ("512x512x512", "BatchMatMulV3", "no", "batched"),
        ("512x512x500", "MatMulV3", "no", "K is unaligned"),
        ("512x512x512", "", "unknown", "closed code"),
        ("512x512x512,batch=2", "", "no", "batched"),
        ("512x512x512,groups=2", "", "no", "GroupedMatmul"),
        ("512x512x512,dtype=fp32,format_b=nz", "", "yes", "always"),
        ("256x9344x9216", "", "yes", "always"),
        ("256x9216x9216", "", "unknown", "closed code"),
        ("4096x4096x4096,dtype=int8", "", "no", "basic"),
        ("512x1024x4096,dtype=int8", "", "unknown", "legacy"),
        ("4096x4096x512,dtype=int8", "", "unknown", "legacy"),
        ("16x4096x4096,dtype=int8,quant=per_token", "", "unknown", "legacy"),
        ("16x4096x14336,dtype=int8,quant=per_token", "", "no", "basic"),
        ("16x4096x4096,dtype=int8,format_b=nz", "", "no", "basic"),
        ("16x16x64,dtype=int4", "", "no", "basic"),
    ],
)
def test_reach_follows_canns_routing(key, op_type, verdict, why):
    reach = entry_reach(Entry(Problem.from_key(key), Usage(op_type=op_type)), A2)
    assert reach.verdict == verdict
    assert why in reach.why


def test_reach_depends_on_the_chip():
    ascend_950 = next(soc for soc in SOCS.values() if soc.arch == ARCH_950)
    assert entry_reach(Entry(Problem(64, 64, 64), Usage(op_type="MatMulV3")), ascend_950).verdict == "no"
    small = Entry(Problem(64, 64, 64, dtype="int8"))
    assert [entry_reach(small, soc).verdict for soc in (A2, A2.limited(16))] == ["unknown", "no"]


def test_shares_are_of_the_whole_profiles_time():
    times = {"MatMulV3": 50, "MlaPrologV3": 20, "Softmax": 30}
    rows = (operator(name, "8,32;32,16", "8,16", time_us=time_us) for name, time_us in times.items())
    assert time_shares(read_text(profile_text(*rows)), A2) == {"yes": 0.5, "unknown": 0, "no": 0.2}
    assert time_shares(read_text("m,n,k\n1,1,1\n"), A2) == {}
