"""Pairing the matmuls of two profiles."""

import pytest

from search_spaces import Problem
from tuner.report.comparison import compare
from tuner.report.results import Measured

KEPT = {"512x512x512": (3, 10), "64x768x96": (5, 4)}


def pairings(earlier, later):
    sides = (
        [Measured(Problem.from_key(key), *use) for key, use in side.items()] for side in (earlier, later)
    )
    return [
        (each.relation, each.change_us) for each in compare("old", *sides, 1000).pairings if each.change_us
    ]


@pytest.mark.parametrize("others", [KEPT, {}])
@pytest.mark.parametrize("steps", [1, 2])
@pytest.mark.parametrize(
    ("earlier", "later", "relation", "change_us"),
    [
        ({"4096x50257x768": (1, 900)}, {"4096x50304x768": (1, 600)}, "padded", -300),
        ({"4096x100x768": (2, 50)}, {"4096x128x768": (2, 55)}, "padded", 10),
        ({"16x4096x4096": (4, 40)}, {"16x4096x4096,format_b=nz": (4, 30)}, "layout", -40),
        ({"16x4096x4096": (4, 40)}, {"16x4096x4096,dtype=int8": (4, 25)}, "types", -60),
        (
            {"4096x1024x151936": (1, 18000)},
            {"4096x1024x50688": (2, 2000), "4096x1024x50560": (1, 1900)},
            "chunked",
            -12100,
        ),
        ({"8x4096x4096": (1, 30), "8x1024x4096": (2, 12)}, {"8x6144x4096": (1, 40)}, "fused", -14),
    ],
)
def test_a_changed_shape_is_paired_with_what_it_replaced(earlier, later, relation, change_us, steps, others):
    later = {key: (calls * steps, time_us) for key, (calls, time_us) in (later | others).items()}
    assert pairings(earlier | others, later) == [(relation, change_us * steps)]


def test_fusing_some_calls_of_a_problem_leaves_its_other_calls_paired():
    earlier = {"8x4096x4096": (2, 30), "8x1024x4096": (2, 12)}
    later = {"8x4096x4096": (1, 31), "8x6144x4096": (1, 40)}
    assert pairings(earlier, later) == [("fused", -14), ("same", 1)]


def test_unrelated_problems_are_new_and_gone():
    earlier, later = {"4096x4096x4096": (1, 500)}, {"32x1000x2048": (1, 20)}
    assert pairings(earlier | KEPT, later | KEPT) == [("gone", -500), ("new", 20)]
