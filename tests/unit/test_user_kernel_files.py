"""What a kernel file means, and what is said about a mistake in one."""

import itertools
import pickle

import pytest

from search_spaces import InputError, Problem, Refused, Table, Target, get_kernel, get_soc
from search_spaces.kernels.user import read_kernel_file
from search_spaces.kernels.user.expressions import Expression
from search_spaces.kernels.user.measure import filled
from tests.support.processes import ROOT
from tuner.answers.prediction import predicted_answer
from tuner.cost_model import CostModel, shortlist

NPU, CPU, P = get_soc("910b3"), get_soc("cpu"), Problem(1024, 2048, 512)
NAME, KNOB = 'name = "acme.gemm"\n', "[knobs]\nx = [1, 2]\n"
LIKE = NAME + 'like = "catlass.basic"\n'
BASIC, MODEL = get_kernel("catlass.basic"), CostModel()


@pytest.fixture
def read(tmp_path):
    def kernel(text):
        (tmp_path / "k.toml").write_text(text)
        return read_kernel_file(tmp_path / "k.toml").kernel

    return kernel


@pytest.mark.parametrize(
    "text",
    [
        "m % x == 0 and not y > 4",
        "2 <= x * y - 1 < 2 ** 5 or x // 3 == y",
        "x & (x - 1) == 0 and y << 2 != 8 and m >> x > 3",
        "(x if y > 2 else -x) + max(x, y, 3) >= abs(min(x, y) - 9)",
        "x / y > 1.5 or y in (1, 5) or x not in [2, 3, 4]",
        "x in {1, 2} and trans_b == false and dtype in {'fp16'}",
        "dtype in ('fp16',) and out_dtype == dtype and not trans_b and x * 1e5 * in_bytes < l1_bytes",
    ],
)
def test_a_rule_means_what_it_does_in_python(text):
    table = Table({"x": range(1, 9)}).cross(y=range(1, 7))
    facts = P.to_fields() | {"false": False, "in_bytes": 2, "l1_bytes": NPU.l1_bytes}
    expected = [bool(eval(text, facts | row)) for row in table]
    rule = Expression("rule", text, "xy", is_condition=True)
    assert rule.value(P, NPU, table.columns).tolist() == expected
    assert [rule.value(P, NPU, row) for row in table] == expected
    assert len(set(expected)) == 2


@pytest.mark.parametrize("text", ["m % x == 0", "m // x != 1", "m / x > 0", "9 ** 9 ** 9 ** 9 < m"])
def test_a_rule_that_divides_by_zero_or_overflows_does_not_hold(text):
    assert not Expression("rule", text, "x", is_condition=True).value(P, NPU, {"x": 0})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (KNOB, "name: expected family.name"),
        (NAME, "knobs: expected 1 to 64"),
        (NAME + "knob = 1", "knob: is an unknown key: expected one of name, like"),
        (NAME + "[knobs", "k.toml: Expected"),
        (NAME + 'like = "catlass"', "like: expected one of catlass.basic"),
        (NAME + "[knobs]\nx = 3", "knobs.x: expected a list"),
        (NAME + "[knobs]\nx = [1.5]", "knobs.x: expected a whole number"),
        (NAME + "[knobs]\nx = [true]", "knobs.x: expected a whole number"),
        (NAME + "[knobs]\nM = [1]", "knobs.M: expected a name of its own"),
        (NAME + '[knobs]\n"x; int y" = [1]', "expected a name such as"),
        (NAME + KNOB + 'rules = ["x > 1"]', "expected `rules` at the top"),
        (NAME + KNOB + "[stock]\nx = 3", "stock.x: expected one of the values"),
        (NAME + 'rules = ["x > 1"]\n' + KNOB + "[stock]\nx = 1", "stock: expected a tiling that meets"),
        (NAME + KNOB + "[stock]\ny = 1", "stock.y: is an unknown key"),
        (NAME + KNOB + '[as]\nl1_m = "x"', "as: expected `like`"),
        (LIKE + KNOB + '[as]\nl9_m = "x"', "as.l9_m: is an unknown key"),
        (NAME + 'rules = "x > 1"\n' + KNOB, "rules: expected a list"),
        (NAME + 'rules = ["x > 0", "y > 1"]\n' + KNOB, r"rules\[1\]: .*'y' is unknown"),
        (NAME + 'rules = ["m % x"]\n' + KNOB, "expected a condition"),
        (NAME + 'rules = ["x = 1"]\n' + KNOB, "expected arithmetic"),
        (NAME + "rules = [\"dtype == 'fp17'\"]\n" + KNOB, "'fp17' is not one of"),
        (NAME + "rules = [\"open('made', 'w') == 1\"]\n" + KNOB, "is not allowed"),
        (NAME + 'rules = ["x in ()"]\n' + KNOB, "is not allowed"),
        (NAME + 'rules = ["x.real > 0"]\n' + KNOB, "is not allowed"),
        (NAME + f'rules = ["{"-" * 500}x > 0"]\n' + KNOB, "nested"),
        (NAME + KNOB + "[measure]", "measure.run: expected a list"),
        (NAME + KNOB + '[measure]\nrun = "./a {m}"', "measure.run: expected a list"),
        (NAME + KNOB + '[measure]\nrun = ["{out}"]', r"measure.run: \{out\} is unknown"),
        (NAME + KNOB + '[measure]\nrun = ["a"]\ntime = "us"', "measure.time: expected a regular"),
        (NAME + KNOB + '[measure]\nrun = ["a"]\ntimeout = 0', "measure.timeout: expected a number"),
        (NAME + KNOB + '[measure]\nrun = ["a"]\nsources = ["a.c"]', "measure.sources: expected a file"),
        (NAME + KNOB + '[measure]\nfunction = "a.py:f"', "measure.function: expected a file"),
        (NAME + KNOB + '[measure]\nfunction = "a.py:f"\nrun = ["a"]', "expected no `run`"),
    ],
)
def test_a_mistake_gets_its_key_and_what_was_expected(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_placeholders_are_filled_once_and_other_braces_stay():
    command = ("-D{x}={flag}", "{{x}}", "{print $1}", "{out}")
    assert filled(command, {"x": 4, "flag": True, "out": "{x}"}) == ("-D4=1", "{x}", "{print $1}", "{x}")


def test_a_small_space_is_listed_whole(read):
    kernel = read(NAME + 'rules = ["m % (x * y) == 0"]\n[knobs]\nx = [1, 2, 3, 4]\ny = [8, 5, 512]')
    expected = [
        {"x": x, "y": y} for x, y in itertools.product([1, 2, 3, 4], [8, 5, 512]) if P.m % (x * y) == 0
    ]
    assert list(pickle.loads(pickle.dumps(kernel)).seeds(P, CPU)) == expected
    with pytest.raises(Refused, match=r"no tiling meets the rules for 7x7x7.*m % \(x \* y\) == 0"):
        kernel.seeds(Problem(7, 7, 7), CPU)


@pytest.mark.parametrize(("rules", "rows"), [([], 4096), ([f"k{i} == k{i + 1}" for i in range(11)], 100)])
def test_a_huge_space_is_sampled_even_under_tight_rules(read, rules, rows):
    knobs = "".join(f"k{i} = {list(range(100))}\n" for i in range(12))
    seeds = read(f"{NAME}rules = {rules}\n[knobs]\n{knobs}").seeds(P, CPU)
    assert len(seeds) == rows
    assert all(len(set(column)) == 100 for column in seeds.columns.values())


def test_a_narrowed_knob_that_fits_nothing_is_refused_by_the_rule_that_it_breaks(read):
    with pytest.raises(Refused, match="l1_m=7"):
        read(LIKE + "[knobs]\nl1_m = [7]").seeds(P, NPU)


def test_a_rule_with_no_knob_refuses_problems(read):
    kernel = read(NAME + "rules = [\"dtype == 'float32'\"]\n" + KNOB)
    assert kernel.refusal(Problem(1, 1, 1, dtype="fp32", bias=True), CPU) is None
    assert "dtype == 'float32'" in kernel.refusal(P, CPU)
    assert "l1_bytes" in read(NAME + 'rules = ["x < l1_bytes"]\n' + KNOB).refusal(P, CPU)


def test_like_alone_gives_the_built_in_kernels_answer(read):
    own, built_in = (predicted_answer(MODEL, Target(NPU, each, P)) for each in (read(LIKE), BASIC))
    assert own.time_us == pytest.approx(built_in.time_us, rel=0.01)
    assert own.stock_us == built_in.stock_us
    assert read(LIKE).refusal(P, CPU)


@pytest.mark.parametrize("problem", [P, Problem(16, 48, 64)])
def test_like_narrows_known_knobs_and_adds_others(read, problem):
    kernel = read(LIKE + 'rules = ["l0_k < l1_k"]\n[knobs]\nl1_m = [64, 256]\nl1_k = [32, 128]\nx = [1, 2]')
    tilings = list(shortlist(MODEL, Target(NPU, kernel, problem))[0])
    assert {(t["l1_m"], t["l1_k"], t["x"]) for t in tilings} == {
        *itertools.product([64, 256], [32, 128], [1, 2])
    }
    for tiling in tilings:
        del tiling["x"]
        assert tiling["l0_k"] < tiling["l1_k"]
        assert not BASIC.violations(problem, NPU, tiling)


def test_as_replaces_the_knobs_and_keeps_the_rules_and_the_model(read):
    knobs = "[knobs]\nrows = [64, 128, 256]\ndepth = [128, 256]\n"
    kernel = read(LIKE + knobs + '[as]\nl1_m = "rows"\nl1_k = "depth"\nl0_k = "depth // 4"')
    target = Target(NPU, kernel, P)
    assert target.stock() == {"rows": 128, "depth": 256}
    assert "L0C" in target.violations({"rows": 256, "depth": 128})
    assert len(kernel.seeds(P, NPU)) == 4
    same = BASIC.stock(P, NPU) | {"l1_m": 64, "l0_m": 64, "l1_k": 128, "l0_k": 32}
    predicted_us = MODEL.predict_one(Target(NPU, BASIC, P), same)
    assert MODEL.predict_one(target, {"rows": 64, "depth": 128}) == predicted_us


@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*/*.toml")), ids=lambda path: path.name)
def test_each_example_has_a_legal_stock_tiling(path):
    target = Target(NPU, read_kernel_file(path).kernel, P)
    assert target.kernel.refusal(P, NPU) is None
    assert not target.violations(target.stock())
    assert not target.violations(predicted_answer(MODEL, target).tiling)
