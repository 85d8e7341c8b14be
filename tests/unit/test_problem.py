"""Problems: their keys, which are stored, their parsing and their limits."""

from dataclasses import replace

import pytest

from search_spaces import FieldError, InputError, Problem
from search_spaces.problem import MAX_DIMENSION
from tests.support.kernel_cases import KINDS


@pytest.mark.parametrize(
    ("fields", "key"),
    [
        ({}, "8x16x32"),
        ({"dtype": "fp16", "out_dtype": "fp16", "batch": 1, "quant": "none"}, "8x16x32"),
        ({"trans_b": True, "dtype": "bf16", "bias": True}, "8x16x32,bias=1,dtype=bf16,trans_b=1"),
        ({"out_dtype": "fp32"}, "8x16x32,out_dtype=fp32"),
        ({"dtype": "int8", "out_dtype": "int32"}, "8x16x32,dtype=int8"),
        ({"dtype": "int8", "quant": "per_token", "out_dtype": "bf16"}, "8x16x32,dtype=int8,quant=per_token"),
        ({"groups": 4, "active_groups": 2}, "8x16x32,groups=4"),
    ],
)
def test_a_key_holds_only_what_is_off_its_default(fields, key):
    assert Problem(8, 16, 32, **fields).key == key


def test_every_kind_of_problem_has_its_own_key_and_comes_back_from_it():
    problems = [Problem(**{"m": 8, "n": 16, "k": 32, **kind}) for kind in KINDS]
    assert len({p.key for p in problems}) == len(problems)
    assert [Problem.from_key(p.key) for p in problems] == problems
    assert [Problem.parse(p.to_fields()) for p in problems] == problems


def test_values_are_read_as_people_write_them():
    written = {"m": " 4096.0", "n": 16, "k": "32", "dtype": "torch.BFloat16", "trans_b": "YES", "bias": ""}
    assert Problem.parse(written | {"format_b": "FRACTAL_NZ", "note": "ignored"}) == Problem(
        4096, 16, 32, dtype="bf16", trans_b=True, format_b="nz"
    )
    assert Problem.from_shape(" 1 X 2×3", {"dtype": "half"}) == Problem(1, 2, 3)


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("m", None),
        ("m", 0),
        ("n", -4),
        ("k", MAX_DIMENSION + 1),
        ("k", "9" * 5000),
        ("m", "1.5"),
        ("m", "4.000"),
        ("m", "1e3"),
        ("batch", 0),
        ("groups", 65537),
        ("active_groups", 2),
        ("dtype", "fp64"),
        ("out_dtype", "fp4"),
        ("format_b", "vector"),
        ("trans_a", "maybe"),
    ],
)
def test_a_bad_value_is_refused_by_its_field(field, value):
    with pytest.raises(FieldError) as refusal:
        Problem.parse({"m": 1, "n": 1, "k": 1, field: value})
    assert refusal.value.field == field
    assert len(str(refusal.value)) < 200


@pytest.mark.parametrize("shape", ["", "1x2", "1x2x3x4", "axbxc", "-1x2x3"])
def test_a_bad_shape_is_refused(shape):
    with pytest.raises(InputError, match="MxNxK"):
        Problem.from_shape(shape)


def test_operands_are_limited_so_that_no_count_overflows():
    assert Problem(16_000_000, 151_936, 65_536).multiplies == 16_000_000 * 151_936 * 65_536
    with pytest.raises(FieldError, match=r"2\^48"):
        Problem(MAX_DIMENSION, MAX_DIMENSION, 1)


def test_only_groups_that_have_rows_are_read():
    assert Problem(3, 16, 32, groups=8).loaded_groups == 3
    assert Problem(64, 16, 32, groups=8, active_groups=2).least_bytes == 2 * (64 * 32 + 2 * 32 * 16 + 64 * 16)


def test_another_shape_keeps_the_other_fields_and_is_checked():
    problem = Problem(1, 1, 1, dtype="int8", trans_b=True, groups=4, active_groups=2)
    reshaped, built = problem.with_shape(8, 16, 32), replace(problem, m=8, n=16, k=32)
    assert (reshaped, reshaped.key, reshaped.to_fields()) == (built, built.key, built.to_fields())
    with pytest.raises(FieldError, match="n: must be from 1"):
        problem.with_shape(8, 0, 32)
