"""The exported header, compiled and run, against the Python that it mirrors."""

import random
import re
import shutil
from dataclasses import replace

import pytest

from db import Answer, usage
from search_spaces import KERNELS, InputError, Problem, Target, get_soc
from search_spaces.kernels.catlass.dynamic.params import tiling_key
from search_spaces.kernels.catlass.padding import needs_padding
from search_spaces.kinds import kinds, with_m
from search_spaces.problem import CHOICES, FIELDS
from tests.support import lookup_vectors as vectors
from tests.support.headers import Header, compile_cpp, needs_compiler, run
from tests.support.processes import ROOT
from tests.support.scripted_device import store_usage
from tuner.answers.prediction import predicted_answer
from tuner.answers.resolve import lookup
from tuner.cost_model import CostModel
from tuner.cost_model.optimum import best_tiling
from tuner.exports.cpp import contents as plan
from tuner.exports.cpp import export, refusal
from tuner.exports.cpp.render import ENUMS, TRAITS
from tuner.exports.cpp.variants import Variant

pytestmark = needs_compiler
MODEL, SOC, BASIC = CostModel(), get_soc("910b3"), KERNELS["catlass.basic"]
SIDES = (1, 2, 7, 16, 17, 100, 256, 257, 1000, 4096, 5000, 65535, 65536, 151936, 2**24)
TUNED = {
    ("catlass.basic", "950pr_9599"): [Problem(300, 512, 256, format_b="nz")],
    ("catlass.optimized", "910b3"): [Problem(100, 1000, 333, trans_a=True)],
    ("catlass.splitk", "910b4"): [Problem(16, 64, 20000, dtype="fp32")],
    ("catlass.streamk", "910b3"): [Problem(1024, 576, 6144)],
    ("catlass.quant", "910b2"): [Problem(8, 1000, 2000, dtype="int8", quant="per_token")],
    ("catlass.grouped", "910b3"): [Problem(64, 512, 256, groups=8, dtype="int8", quant="per_token")],
    ("catlass.mx", "950pr_9599"): [Problem(64, 512, 256, dtype="fp4", quant="mx", trans_a=True)],
    ("catlass.single_core_splitk", "910b2"): [Problem(2048, 4096, 4000, dtype="bf16")],
    ("catlass.quant_splitk", "910b3"): [Problem(128, 256, 8192, dtype="int8", quant="per_token")],
    ("catlass.quant_bias", "910b3"): [Problem(8, 512, 512, dtype="int8", quant="per_channel", bias=True)],
    ("catlass.basic_aswt", "950pr_9589"): [Problem(1024, 2368, 512)],
    ("catlass.quant_aswt", "950pr_9589"): [Problem(16, 256, 512, dtype="int8", quant="per_token")],
    ("catlass.mx_a8w4", "950pr_9589"): [
        Problem(16, 256, 512, dtype="fp8", weight_dtype="fp4", quant="mx", trans_b=True)
    ],
    ("catlass.w8a16", "910b3"): [Problem(4, 256, 512, weight_dtype="int8")],
    ("catlass.w4a8", "910b3"): [Problem(4, 256, 512, dtype="int8", weight_dtype="int4")],
    ("catlass.w4a8_msd", "910b3"): [
        Problem(96, 512, 256, dtype="int8", weight_dtype="int4", quant="per_token", groups=4, format_b="nz")
    ],
    ("catlass.dynamic", "910b3"): [
        Problem(64, 128, 128, trans_a=True),
        Problem(16, 100, 30001),
        Problem(8192, 8200, 100),
        Problem(64, 512, 512, dtype="int8", quant="per_token"),
    ],
    ("ascendc.matmul", "910b3"): [
        Problem(1000, 1000, 512, dtype="int8", trans_a=True),
        Problem(100, 512, 256, format_a="nz"),
        Problem(1, 512, 256, format_a="vector"),
        Problem(256, 128, 128, ib_share="b"),
    ],
    ("ascendc.matmul", "310p3"): [Problem(64, 512, 256, dtype="int8")],
}


@pytest.fixture
def coarse(monkeypatch):
    """Few ranges, as for the families with the least at stake: enough where only legality is judged."""
    monkeypatch.setattr(plan, "FINE_LAYERS", 0)


def tuned(db, kernel, soc, problems):
    batch = [predicted_answer(MODEL, Target(soc, kernel, problem)) for problem in problems]
    vectors.store(db, batch)
    return batch


def exported(db, folder, kernel=BASIC, soc=SOC, more="", **options):
    report = export(db, soc, folder / "tilings.h", kernel=kernel.name, **options)
    return Header(report.paths[0], kernel, more), report


def assorted_problems(kernel, soc, stored):
    """The stored ones at many Ms, every shape of what the kernel takes, and one field off that."""
    rng = random.Random(0)
    options = {name: sorted(set(values.values())) for name, values in CHOICES.items() if name != "ib_share"}
    options |= {name: (False, True) for name, kind in TRAITS.items() if kind == "bool"}
    options |= {"batch": (1, 3), "groups": (1, 5)}
    problems = [replace(p, m=m) for p in stored if p.ib_share == "none" for m in (*SIDES, *range(3, 700, 37))]
    taken = list(kinds(kernel, soc))
    for number in range(300):
        name = rng.choice(sorted(options))
        changed = {name: rng.choice(options[name])} if number % 3 == 0 else {}
        if "dtype" in changed and number % 2:
            changed["weight_dtype"] = changed["dtype"]
        shape = {"m": rng.choice(SIDES), "n": rng.choice(SIDES[:-1]), "k": rng.choice(SIDES[:-1])}
        problems.append(replace(rng.choice(taken), **shape, **changed))
    return problems


def native_check(kernel, soc):
    """C++ that prints the kernel's own structure, and the names of what it prints."""
    if kernel.name == "ascendc.matmul":
        names = ["M", "N", "Ka", "Kb", "isBias", "transLength", *kernel.knob_names]
        fill = "ascendc_matmul::fill"
    elif kernel.name == "catlass.dynamic":
        p = Problem(64, 64, 64)
        names, fill = list(kernel.native(p, soc, kernel.stock(p, soc))["fields"]), "catlass_dynamic::fill_102"
    else:
        return "put(r.pad_a), put(r.pad_b);" * (kernel.name in ("catlass.optimized", "catlass.quant")), []
    declared = f"struct {{ uint64_t {', '.join(names)}; struct {{ uint64_t value; }} tilingKey; }} s = {{}};"
    return f"{declared} {fill}(s, p, r); {' '.join(f'put(s.{name});' for name in names)}", names


@pytest.mark.parametrize(("name", "chip"), TUNED)
@pytest.mark.slow
def test_the_header_agrees_with_the_kernel_on_any_problem(db, tmp_path, coarse, name, chip):
    kernel, soc = KERNELS[name], get_soc(chip)
    stored = tuned(db, kernel, soc, TUNED[name, chip])
    more, field_names = native_check(kernel, soc)
    header, _ = exported(db, tmp_path, kernel, soc, more)
    assert [(r.source, r.tiling) for r in header.ask(TUNED[name, chip])] == [
        ("model", a.tiling) for a in stored
    ]

    problems = TUNED[name, chip] + assorted_problems(kernel, soc, TUNED[name, chip])
    replies = header.ask(problems)
    assert {reply.source for reply in replies} == {"refused", "model", "range", "fallback"}
    for p, reply in zip(problems, replies, strict=True):
        assert (reply.source == "refused") == bool(kernel.refusal(p, soc)), p
        if reply.source == "refused":
            continue
        tiling = reply.tiling
        assert not kernel.violations(p, soc, tiling), (p, reply)
        assert reply.block_dim == tiling.get("cores", tiling.get("usedCoreNum"))
        assert reply.workspace_bytes == kernel.workspace_bytes(p, soc, tiling), (p, reply)
        if field_names:
            fields = kernel.native(p, soc, tiling)["fields"]
            assert reply.more == [fields.get(field, 0) for field in field_names], (p, reply)
            assert reply.tiling_key == (tiling_key(p, tiling) if name == "catlass.dynamic" else 0)
        else:
            assert reply.tiling_key == Variant.of(p, tiling).key
            assert reply.more in ([], list(needs_padding(p)))


def test_every_catlass_kernel_and_field_is_covered():
    assert {name for name, _ in TUNED} == {name for name, kernel in KERNELS.items() if not refusal(kernel)}
    assert all(refusal(kernel) is None for kernel in KERNELS.values() if kernel.family == "catlass")
    assert {*TRAITS, "m", "n", "k", "batch", "groups", "weight_dtype"} == set(FIELDS)
    assert all(set(CHOICES[name].values()) <= set(ENUMS[TRAITS.get(name, "Dtype")]) for name in CHOICES)


@pytest.mark.parametrize(
    ("name", "l2"), sorted({(v["kernel"], v["l2"]) for v in vectors.VECTORS["lookups"] if "." in v["kernel"]})
)
def test_the_shared_lookup_vectors(db, tmp_path, coarse, name, l2):
    vectors.store(db)
    header, _ = exported(db, tmp_path, KERNELS[name], vectors.SOC, l2=l2)

    def asked(group):
        mine = [v for v in vectors.VECTORS[group] if v["kernel"] == name and v.get("l2", l2) == l2]
        return zip(mine, header.ask([Problem.parse(v["problem"]) for v in mine]), strict=True)

    for vector, reply in asked("lookups"):
        assert (reply.source, reply.tiling) == ("measured", vectors.ANSWERS[vector["answer"]].tiling)
        assert reply.tiling == lookup(db, [vectors.target_of(vector)]).tiling
    for vector, reply in asked("unstored"):
        assert reply.source in ("range", "fallback")
        assert not vectors.target_of(vector).violations(reply.tiling)
    assert all(reply.source == "refused" for _, reply in asked("refused"))


def test_unstored_ms_lose_little(db, tmp_path):
    target = tuned(db, BASIC, SOC, [Problem(16, 2048, 1024, trans_b=True)])[0].target
    header, _ = exported(db, tmp_path)
    others = [
        with_m(target, m) for m in (1, 5, 23, 70, 99, 181, 333, 517, 900, 1301, 2222, 5003, 9999, 30001)
    ]
    losses = [
        MODEL.predict_one(other, reply.tiling) / best_tiling(MODEL, other)[1] - 1
        for other, reply in zip(others, header.ask([other.problem for other in others]), strict=True)
    ]
    assert sum(losses) / len(losses) < 0.02


def test_an_empty_database_gives_fallbacks_and_sizes_out_of_range_are_refused(db, tmp_path):
    header, report = exported(db, tmp_path)
    assert "only fallbacks" in report.notes[0]
    p = Problem(2**24, 2**24, 64, dtype="int8")
    assert header.ask([p]) == header.ask([p], out_dtype=15)
    assert header.ask([p])[0].source == "fallback"
    for changed in (
        {"m": 0},
        {"m": 0, "n": 0, "k": 0},
        {"k": -1},
        {"n": 2**32 + 64},
        {"batch": 2},
        {"groups": 0},
    ):
        assert header.ask([p], **changed)[0].source == "refused", changed


def test_a_tiling_that_failed_at_some_m_is_not_given_there(db, tmp_path, coarse):
    old, unstored = (Target(SOC, BASIC, Problem(m, 64, 64)) for m in (32, 256))
    vectors.store(db, [Answer(old, old.stock(), "model", 1.0, None, model="older")])
    for target in (old, unstored):
        vectors.store_crash(db, target, best_tiling(MODEL, target)[0])
    replies = exported(db, tmp_path)[0].ask([old.problem, unstored.problem])
    for target, reply in zip((old, unstored), replies, strict=True):
        assert (reply.source, reply.tiling) == ("model", lookup(db, [target]).tiling)
        assert reply.tiling != best_tiling(MODEL, target)[0]


def test_an_outdated_or_illegal_answer_is_predicted_again(db, tmp_path, coarse):
    old, broken = (Target(SOC, BASIC, Problem(m, 64, 64)) for m in (32, 48))
    vectors.store(
        db,
        [
            Answer(old, old.stock(), "model", 1.0, None, model="older"),
            Answer(broken, broken.stock() | {"cores": 99}, "measured", 1.0, None),
        ],
    )
    replies = exported(db, tmp_path)[0].ask([old.problem, broken.problem])
    assert [(r.source, r.tiling) for r in replies] == [
        ("model", best_tiling(MODEL, t)[0]) for t in (old, broken)
    ]


@pytest.mark.parametrize("busy", [0, 2])
def test_one_variant_goes_to_the_problem_with_the_calls(db, tmp_path, coarse, busy):
    problems = [Problem(m, 4096, 4096) for m in (16, 300, 4096)]
    stored = tuned(db, BASIC, SOC, problems)
    with db.write() as connection:
        store_usage(connection, SOC, problems[busy], usage.Usage(calls=10**9))
    header, report = exported(db, tmp_path, max_variants=1)
    replies = header.ask([*problems, Problem(777, 4096, 4096), Problem(5, 6, 7)])
    assert replies[busy].tiling == stored[busy].tiling
    assert {reply.tiling_key for reply in replies} == {Variant.of(problems[busy], stored[busy].tiling).key}
    assert "1 for fp16" in " ".join(report.notes)


def test_the_reported_loss_is_that_of_the_header(db, tmp_path, coarse):
    kernel, problems = KERNELS["catlass.splitk"], [Problem(m, 1024, 8192) for m in (1, 64, 200, 1000, 4000)]
    stored = tuned(db, kernel, SOC, problems)
    reported = []
    for most in (1, 3, 5):
        header, report = exported(db, tmp_path, kernel, max_variants=most)
        replies = header.ask(problems)
        assert len({reply.tiling_key for reply in replies}) <= most
        times = [
            max(MODEL.predict_one(a.target, r.tiling), a.time_us)
            for a, r in zip(stored, replies, strict=True)
        ]
        reported.append(float(re.search(r"predicted ([0-9.]+)%", report.notes[-1])[1]))
        assert reported[-1] == pytest.approx(
            100 * (sum(times) / sum(a.time_us for a in stored) - 1), abs=0.06
        )
    assert reported[0] >= reported[1] >= reported[2] == 0


def test_spare_variants_go_to_other_ms(db, tmp_path, coarse):
    decode = Target(SOC, BASIC, Problem(16, 4096, 4096))
    narrow = decode.stock() | {"l1_m": 16, "l0_m": 16}
    vectors.store(db, [Answer(decode, narrow, "measured", 30.0, None)])
    header, _ = exported(db, tmp_path, max_variants=2)
    stored, prefill = header.ask([decode.problem, with_m(decode, 4096).problem])
    assert (stored.source, stored.tiling) == ("measured", narrow)
    assert prefill.tiling["l1_m"] > 16


def test_a_tiling_key_is_its_variant_and_never_changes():
    assert Variant("bf16", False, 128, 256, 256, 64, 3, 1).key == 288511988600932359
    assert Variant("fp4", True, 2048, 2048, 65520, 65520, 255, 1).key < 2**62


def test_an_l0_tile_of_its_own_has_a_key_of_its_own():
    target = Target(SOC, KERNELS["catlass.single_core_splitk"], Problem(4096, 4096, 4096, dtype="fp32"))
    tilings = [target.stock() | {"l1_m": 128, "l0_m": m, "l0_n": n} for m in (64, 128) for n in (64, 128)]
    variants = [Variant.of(target.problem, tiling) for tiling in tilings]
    assert [variant.tiling(SOC.cube_cores) for variant in variants] == tilings
    assert len({variant.key for variant in variants}) == 4
    assert max(variant.key for variant in variants) < 2**63


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_released_header_and_a_new_one_work_together(db, tmp_path, order):
    shutil.copy(ROOT / "tests" / "fixtures" / "header_v1.h", tmp_path / "old.h")
    export(db, SOC, tmp_path / "new.h", kernel="catlass.w8a16")
    (tmp_path / "both.cpp").write_text(
        "".join(f'#include "{name}.h"\n' for name in order)
        + """#include <stdio.h>
        using namespace tilewright;
        int main() {
            const Problem p(64, 64, 64);
            printf("%u %u %u", catlass_streamk::lookup(p).block_dim, catlass_w8a16::lookup(p).block_dim,
                   catlass_w8a16::lookup(p, Dtype::int8).block_dim);
        }"""
    )
    compile_cpp("-std=c++11", "both.cpp", "-o", "both", cwd=tmp_path)
    assert run(tmp_path / "both", []) == [[20, 0, 20]]


@pytest.mark.parametrize(("standard", "abi"), [("c++11", 0), ("c++11", 1), ("c++17", 0), ("c++17", 1)])
def test_headers_build_together_and_need_no_library(db, tmp_path, standard, abi):
    export(db, SOC, tmp_path / "a.h")
    export(db, get_soc("910b4-1", 16), tmp_path / "b.h", suffix="b4")
    export(db, SOC, tmp_path / "c.h", kernel="catlass.dynamic")
    (tmp_path / "all.cpp").write_text(
        "".join(f'#include "{name}.h"\n' for name in "abca")
        + "using namespace tilewright;\n"
        + 'static_assert(catlass_basic::cube_cores == 20 && catlass_basic_b4::cube_cores == 16, "");\n'
        + "int blocks(Problem p) { return catlass_basic::lookup(p).block_dim"
        + " + catlass_basic_b4::lookup(p).block_dim + catlass_dynamic::lookup(p).block_dim; }\n"
    )
    alone = ("-O2", "-fPIC", "-shared", "-nostdlib", "-fno-stack-protector", "-Wl,--no-undefined")
    compile_cpp(f"-std={standard}", f"-D_GLIBCXX_USE_CXX11_ABI={abi}", *alone, "all.cpp", cwd=tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kernel": "catlass"}, "is a family"),
        ({"kernel": "cann.matmul"}, "export cann-bank"),
        ({"kernel": "pypto.matmul"}, "from Python"),
        ({"kernel": "catlass.mx"}, "does not run on"),
        ({"kernel": "catlass.dynamic", "max_variants": 4}, "needs no variants"),
        ({"max_variants": 1}, "one for each of fp16, int8"),
        ({"suffix": "x { int y; }"}, "letters and digits"),
    ],
)
def test_refusals_write_nothing(db, tmp_path, options, message):
    tuned(db, BASIC, SOC, [Problem(16, 64, 64), Problem(16, 64, 64, dtype="int8")])
    with pytest.raises(InputError, match=message):
        export(db, SOC, tmp_path / "tilings.h", **options)
    assert not (tmp_path / "tilings.h").exists()
