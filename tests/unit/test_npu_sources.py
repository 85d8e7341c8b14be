import ast
import re
import sys
from pathlib import Path

import pytest

from search_spaces import get_soc
from tests.support.npu import target
from tilewright_client import _npu
from tuner.runners.npu import on_device
from tuner.runners.npu.bank_trials import why_not_applied

CHILDS_FILES = sorted(
    file for package in (on_device, _npu) for file in Path(package.__file__).parent.glob("*.py")
)


def source(case, **changes):
    return case.kernel.device_program(case.problem, case.soc, case.stock() | changes).source


@pytest.mark.parametrize("file", CHILDS_FILES, ids=lambda f: f"{f.parent.name}/{f.name}")
def test_the_childs_code_is_python_39_and_needs_only_torch(file):
    tree = ast.parse(file.read_text(encoding="utf-8"), feature_version=(3, 9))
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom) and getattr(node, "level", 0) != 1:
            names = (
                [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            )
            assert {name.partition(".")[0] for name in names} <= {
                *sys.stdlib_module_names,
                "torch",
                "torch_npu",
                "tilewright_client",
            }
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "zip":
            assert not node.keywords


def test_a_static_kernel_holds_its_tiles_and_takes_the_rest_at_run_time():
    case = target("catlass.splitk", "512x512x4096")
    text = source(case, l1_m=64, l0_m=64, swizzle_offset=5, swizzle_direction=0)
    assert "using L1TileShape = GemmShape<64, 256, 256>;" in text
    assert "using L0TileShape = GemmShape<64, 256, 64>;" in text
    assert "SplitkGemmIdentityBlockSwizzle<5, 0>;" in text
    assert source(case, cores=7, split_k=3) == source(target("catlass.splitk", "64x512x8192"))


@pytest.mark.parametrize(
    ("case", "mixed"),
    [
        (target("catlass.basic"), False),
        (target("catlass.basic", soc=get_soc("950PR_9599")), False),
        (target("catlass.optimized", "256x256x256"), False),
        (target("catlass.optimized", "256x250x256"), True),
        (target("catlass.splitk"), True),
        (target("catlass.streamk"), True),
        (target("catlass.quant", dtype="int8", quant="per_token"), True),
        (target("catlass.dynamic", dtype="int8", quant="per_token"), True),
    ],
)
def test_only_kernels_that_use_the_vector_cores_get_the_sync_address(case, mixed):
    assert re.findall(r"MIXED = (\w+);", source(case)) == [str(mixed).lower()]


def test_each_dynamic_candidate_chooses_exactly_one_variant():
    case = target("catlass.dynamic", "2100x2100x9000")
    tests = re.findall(r"if \((call.*)\) return Launch", source(case))
    variants = [{knob: int(value) for knob, value in re.findall(r"(\w+) == (\d+)", test)} for test in tests]
    seeds = case.kernel.seeds(case.problem, case.soc)
    table = case.keep_legal(case.kernel.moves[0](case.problem, case.soc, seeds))
    kinds = {(t["serial"], t["pad_a"], t["pad_b"], t["pad_c"]): t for t in table}
    assert {serial for serial, *_ in kinds} >= {0, 2, 4, 10}
    for tiling in kinds.values():
        assert sum(variant.items() <= tiling.items() for variant in variants) == 1


@pytest.mark.parametrize(
    ("log", "reason"),
    [
        ("start get tiling from repo.\nGet tiling from repo success.", None),
        ("Found in custom repo", None),
        ("Found in builtin repo\nGet tiling from repo success.", "built-in"),
        ("Found in custom repo\nGet tiling from repo, but the tilingEnable is invalid.", "refused"),
        ("start get tiling from repo.", "another key"),
        ("", "no bank query"),
    ],
)
def test_only_our_own_row_counts_as_a_hit(log, reason):
    found = why_not_applied(log)
    assert reason in found if reason else found is None


def test_noisy_samples_are_taken_until_their_median_is_sure():
    pytest.importorskip("torch")
    from tuner.runners.npu.on_device.timing import enough

    noisy = [90.0, 95.0, 100.0, 105.0, 110.0]
    assert [enough(noisy * rounds, None) for rounds in (1, 3, 19, 20)] == [False, False, False, True]
    assert enough([100.0, 100.1, 99.9] * 5, 99)
    assert enough([1e6] * 5, None)
