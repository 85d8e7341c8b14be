"""What every registered kernel promises."""

import json
from itertools import islice, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from search_spaces import KERNELS, Problem, Table
from search_spaces.problem import MAX_DIMENSION
from search_spaces.tasks import tasks
from tests.support.kernel_cases import sample_candidates, settings_taken, target_of, targets
from tests.support.processes import ROOT
from tests.support.task_checks import assert_tasks_agree
from tuner.cost_model import CostModel
from tuner.cost_model.optimum import best_tiling

pytestmark = [
    pytest.mark.parametrize("kernel", KERNELS.values(), ids=list(KERNELS)),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

EXTREMES = (
    (1, 1, 1),
    (2, 2, 2),
    (4096, 4096, 1),
    (16_000_000, 64, 64),
    (1, 151_936, 4096),
    (70_000, 66_000, 131_072),
    (16, 32, MAX_DIMENSION),
    (16_000_000, 151_936, 8192),
)


def assert_sound(target, table):
    """Legal, inside the chip by the schedule's own account, and never faster than the chip."""
    soc, schedule = target.soc, target.schedule(table)
    assert list(table.columns) == list(target.kernel.knob_names)
    assert [target.violations(tiling) for tiling in table] == [{}] * len(table)
    assert (schedule.cores <= soc.cube_cores).all()
    for buffer, used in schedule.buffer_bytes().items():
        assert (used <= getattr(soc, f"{buffer}_bytes")).all(), buffer
    times = CostModel().predict(target, table)
    assert np.isfinite(times).all()
    assert (times >= soc.peak_us(target.problem)).all()


@settings(max_examples=20)
@given(st.data())
def test_candidates_and_stock_are_sound(kernel, data):
    target = data.draw(targets(kernel, 20_000))
    assert_sound(target, sample_candidates(target, rows=4))


def test_every_kind_of_problem_has_a_sound_candidate(kernel):
    by_arch = {(soc.arch, str(kind)): (soc, kind) for soc, kind in settings_taken(kernel)}
    assert {arch for arch, _ in by_arch} == set(kernel.archs)
    for soc, kind in by_arch.values():
        target = target_of(kernel, soc, kind, (200, 384, 1536))
        target = target or target_of(kernel, soc, kind, (200, 512, 1536))
        assert_sound(target, sample_candidates(target, rows=2))


def test_extremes_have_a_sound_best(kernel):
    by_arch = {soc.arch: (soc, kind) for soc, kind in reversed(settings_taken(kernel))}
    cases = product(by_arch.values(), EXTREMES, (None, 1))
    taken = [
        target
        for turn, ((soc, kind), shape, cores) in enumerate(cases)
        if (target := target_of(kernel, soc.limited(cores), kind, shape, turn % 3 == 1, turn % 5 < 3))
    ]
    assert len(taken) >= len(EXTREMES)
    for target in taken:
        best, _ = best_tiling(CostModel(), target)
        assert_sound(target, Table.of([best, target.stock() or best]))
        assert next(tasks(target.schedule(Table(best)))).k
        assert kernel.workspace_bytes(target.problem, target.soc, best) >= 0


def test_the_walk_over_all_candidates_is_lazy_and_legal(kernel):
    target = target_of(kernel, *settings_taken(kernel)[0], (4096, 4096, 4096))
    tables = list(islice(kernel.candidates(target.problem, target.soc, rows=200), 3))
    assert tables and all(0 < len(table) <= 200 for table in tables)
    assert_sound(target, Table.join(table.take(slice(None, None, 40)) for table in tables))


@settings(max_examples=12)
@given(st.data())
def test_tasks_cover_the_problem_once_and_agree_with_the_core_load(kernel, data):
    target = data.draw(targets(kernel, 700))
    schedule = target.schedule(sample_candidates(target, rows=2))
    p, seen = target.problem, schedule.problem
    assert (seen.n, seen.k) == (p.n, p.k)
    rows = p.m * p.batch * round(p.in_bytes / seen.in_bytes)  # An int8 row may be split into two of int4.
    assert 0 <= seen.m * seen.batch - rows < p.groups
    assert_tasks_agree(schedule.take(np.flatnonzero(schedule.task_count < 500)))


@settings(max_examples=10)
@given(st.data())
def test_tilings_and_native_forms_survive_json(kernel, data):
    target = data.draw(targets(kernel, 20_000))
    p, soc = target.problem, target.soc
    texts = set()
    tilings = list(sample_candidates(target, rows=1).distinct())
    for tiling in [*tilings, target.stock() or tilings[0]]:
        native = kernel.native(p, soc, tiling)
        assert json.loads(json.dumps(native)) == native
        assert native["language"] in ("cpp", "python", "json")
        assert kernel.parse_tiling(p, soc, json.loads(json.dumps(tiling))) == tiling
        texts.add(native["text"])
    assert len(texts) == len(tilings)


def test_every_rule_can_be_broken_and_says_so(kernel):
    names = [rule.name for rule in kernel.rules]
    assert len(set(names)) == len(names)
    unbroken = {rule.name: rule for rule in kernel.rules}
    cases = product(settings_taken(kernel), ((200, 384, 1536), (200, 100, 1536)))
    for target in filter(None, (target_of(kernel, soc, kind, shape) for (soc, kind), shape in cases)):
        soc = target.soc
        # Rare templates come last among the seeds.
        rare = target.keep_legal(kernel.seeds(target.problem, soc)).take(slice(-30, None))
        sound = Table.join([sample_candidates(target, rows=3), rare])
        changed = Table.join(
            sound.set(**{knob.name: np.clip(values, knob.low, knob.high)})
            for knob in kernel.knobs
            for column in [sound.columns[knob.name]]
            for values in (*(column + more for more in (1, 4, 10, 20)), column * 3, column // 2, knob.high)
        )
        for name, rule in list(unbroken.items()):
            if len(broken := changed.take(~rule.holds(target.problem, soc, changed))):
                assert rule.text in target.violations(broken.row(0))[name]
                assert not len(target.keep_legal(broken))
                del unbroken[name]
        if not unbroken:
            break
    assert list(unbroken) == []


@settings(max_examples=20)
@given(st.data())
def test_garbage_gives_violations_and_no_exception(kernel, data):
    target = data.draw(targets(kernel, 20_000))
    p, soc = target.problem, target.soc
    sound = target.keep_legal(kernel.seeds(p, soc)).row(0)
    wild = st.sampled_from([0, -1, -(10**18) + 1, 10**18 - 1, 2**31, 65535, 4096, 1, 2, 3, 17])
    changes = data.draw(st.dictionaries(st.sampled_from(kernel.knob_names), wild, min_size=1))
    # Where there is a stock tiling, the other knobs may be left to their defaults.
    tiling = kernel.parse_tiling(p, soc, changes if target.stock() else sound | changes)
    violations = target.violations(tiling)
    assert bool(violations) != kernel.legal(p, soc, Table(tiling))[0]
    assert violations or min(changes.values()) >= 0
    if not violations:
        assert_sound(target, Table(tiling))


def test_the_manual_says_what_was_checked(kernel):
    rows = (ROOT / "docs" / "kernels.md").read_text(encoding="utf-8").splitlines()
    row = next(row for row in rows if row.startswith(f"| `{kernel.name}` |"))
    assert all(text in row for text in (kernel.takes, kernel.evidence.rules, kernel.evidence.model))


def test_a_refusal_has_a_reason(kernel):
    soc, kind = settings_taken(kernel)[0]
    problem = target_of(kernel, soc, kind, (256, 256, 256)).problem
    assert "intra-block" in kernel.refusal(Problem.parse(problem.to_fields() | {"intra_block": 1}), soc)
