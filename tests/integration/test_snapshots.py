"""Snapshot files, as the Python client answers from them."""

import json
import operator
import subprocess
import sys
from contextlib import suppress
from dataclasses import asdict, replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from db import Answer, Database
from search_spaces import KERNELS, InputError, Problem, get_soc, targets_for
from search_spaces.problem import CHOICES, FIELDS
from tests.support.lookup_vectors import ANSWERS, SOC, VECTORS, store, target_of
from tests.support.processes import ROOT
from tilewright_client import Client, Refused
from tilewright_client._problem import canonical, key_of
from tuner.answers.resolve import lookup
from tuner.cost_model import CostModel
from tuner.exports.snapshot import export

FIRST_RELEASE = ROOT / "tests" / "fixtures" / "snapshot_v1.json"
SIDES = st.one_of(
    st.integers(1, 70),
    st.integers(1, 2**24),
    st.integers(1, 2100).map(lambda n: 32 * n),
    st.integers(65534, 65537),
)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Gives a SoC's snapshot file."""
    folder = tmp_path_factory.mktemp("snapshots")
    with Database(folder / "tilewright.db") as db:
        store(db)

        def path_of(soc):
            path = folder / f"{soc.name}-{soc.cube_cores}.json"
            if not path.exists():
                export(db, soc, path)
            return path

        yield path_of


def assert_same(found, answer):
    assert asdict(found) == {name: answer.to_json()[name] for name in asdict(found)}


def test_the_client_builds_the_same_keys():
    for v in VECTORS["keys"]:
        assert key_of(canonical(v["problem"], CHOICES)) == v["key"]
    assert canonical({"m": 1, "n": 1, "k": 1}, {}) == Problem(1, 1, 1).to_fields() | {"weight_dtype": ""}


def test_the_vectors(exported):
    client = Client(snapshot=exported(SOC))
    for v in VECTORS["lookups"] * 2:
        assert_same(client.lookup(**v["problem"], kernel=v["kernel"], l2=v["l2"]), ANSWERS[v["answer"]])
    for v in VECTORS["unstored"]:
        found = client.lookup(**v["problem"], kernel=v["kernel"], wait=True)
        assert found.source in ("range", "fallback") and (found.time_us, found.stock_us) == (None, None)
        assert not target_of(v).violations(found.tiling)
    for v in VECTORS["refused"]:
        with pytest.raises(Refused):
            client.lookup(**v["problem"], kernel=v["kernel"])


def test_a_snapshot_of_the_first_release_opens_whole():
    client = Client(snapshot=FIRST_RELEASE)
    for answer in ANSWERS.values():
        t = answer.target
        assert_same(client.lookup(**t.problem.to_fields(), kernel=t.kernel.name, l2=t.l2), answer)
    assert client.lookup(3, 5, 7).tiling


@st.composite
def problems(draw, kernel):
    """Mostly within the kernel's types and features, where its refusals are hardest to foresee."""
    dtype = draw(st.sampled_from(list(kernel.types)))
    fields = {"dtype": dtype, "out_dtype": draw(st.sampled_from(kernel.types[dtype]))}
    for name in FIELDS:
        if name in "mnk":
            fields[name] = draw(SIDES)
        elif name in ("batch", "groups") and name in kernel.features:
            fields[name] = draw(st.sampled_from([1, 2, 7, 256]))
        elif name in kernel.features | {"trans_a", "trans_b"}:
            fields[name] = draw(
                st.sampled_from(sorted(set(CHOICES[name].values())) if name in CHOICES else [False, True])
            )
    with suppress(InputError):
        return Problem(**fields)
    return Problem(1, 1, 1)


@pytest.mark.parametrize("soc", [SOC, SOC.limited(3), get_soc("Ascend950PR_9599")], ids=lambda soc: soc.key)
def test_a_fallback_is_legal_for_any_problem_that_the_kernel_takes_and_others_are_refused(exported, soc):
    client = Client(snapshot=exported(soc))
    kernels = [k for k in KERNELS.values() if soc.arch in k.archs and k.family not in ("cann", "ascendc")]

    @settings(max_examples=300)
    @given(st.sampled_from(kernels).flatmap(lambda kernel: st.tuples(st.just(kernel), problems(kernel))))
    def check(case):
        kernel, problem = case
        try:
            found = client.lookup(**problem.to_fields(), kernel=kernel.name)
        except Refused:
            assert kernel.refusal(problem, soc)
        else:
            if found.tiling is None:
                sides = problem.m, problem.n, problem.k
                assert any(map(operator.mod, sides, kernel.safe_multiples(problem)))
                return
            assert not kernel.refusal(problem, soc)
            assert not kernel.violations(problem, soc, found.tiling)

    check()


def test_the_vendors_kernels_fall_back_on_their_own_tiling(exported):
    client = Client(snapshot=exported(SOC), kernel="cann")
    found = [client.lookup(64, 64, 64, dtype) for dtype in ("torch.float16", "int8")]
    assert [(f.kernel, f.tiling) for f in found] == [("cann.matmul", None), ("cann.quant", None)]


def test_under_a_core_limit_a_snapshot_holds_only_answers_that_fit(exported):
    client = Client(snapshot=exported(SOC.limited(3)), max_cores=3)
    one = ANSWERS["one"]
    assert_same(client.lookup(1, 1, 1), replace(one, stock_us=None))
    assert client.lookup(2048, 2048, 2048).source == "fallback"


def test_the_command_renews_old_predictions_for_the_file(cli, db):
    targets = targets_for(SOC, "catlass", Problem(200, 300, 400))
    store(db, [Answer(target, target.stock(), "model", 0.1, None, model="older") for target in targets])
    (report,) = cli.json("export", "snapshot", "--soc", "910b3", "-o", "out.json")
    assert report["rows"] == len(targets)
    expected = lookup(db, targets)
    assert expected.model == CostModel().version
    assert_same(Client(snapshot=cli.folder / "out.json").lookup(200, 300, 400), expected)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda text: text[:1000], {}, "not all of one"),
        (lambda text: "[]", {}, "not a Tilewright snapshot"),
        (lambda text: json.dumps({"format": "tilewright-snapshot", "version": 2}), {}, "newer release"),
        (str, {"soc": "910b1"}, "for Ascend910B3, not 910b1"),
        (str, {"max_cores": 8}, "for 20 cores, not 8"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, change, options, message):
    (tmp_path / "file.json").write_text(change(FIRST_RELEASE.read_text()))
    with pytest.raises(ValueError, match=message):
        Client(snapshot=tmp_path / "file.json", **options)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"m": 0}, "m: "),
        ({"dtype": "fp64"}, "dtype: "),
        ({"trans_b": "no"}, "trans_b: "),
        ({"l2": "hot"}, "l2: "),
        ({"transb": 1}, "transb"),
    ],
)
def test_a_bad_field_is_named(fields, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Client(snapshot=FIRST_RELEASE).lookup(**{"m": 1, "n": 1, "k": 1} | fields)


def test_the_client_needs_only_the_standard_library():
    code = "import sys, tilewright_client as t; print(t.Client(snapshot=sys.argv[1]).lookup(1, 1, 1).source)"
    done = subprocess.run(
        [sys.executable, "-S", "-E", "-c", code, FIRST_RELEASE],
        cwd=ROOT / "clients" / "python",
        capture_output=True,
        text=True,
    )
    assert done.stdout == "measured\n", done.stderr
