import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilewright_client.folding import fold_matmul

SIDES = st.integers(1, 6)


@st.composite
def operand_shapes(draw):
    m, n, k = draw(SIDES), draw(SIDES), draw(SIDES)
    batch = draw(st.lists(SIDES, min_size=3, max_size=3))

    def shape(matrix):
        rank = draw(st.integers(1, 5))
        return (k,) if rank == 1 else (*(draw(st.sampled_from((1, side))) for side in batch), *matrix)[-rank:]

    return shape((m, k)), shape((k, n))


@settings(max_examples=200)
@given(operand_shapes(), st.booleans())
def test_it_agrees_with_pytorch_on_shape_and_multiplies(shapes, legacy):
    torch = pytest.importorskip("torch")
    result = torch.matmul(*map(torch.ones, shapes))
    folded = fold_matmul(*shapes, torch.float32, legacy=legacy)
    assert folded.out_shape == result.shape
    # With operands of ones, each multiply adds one to the result.
    assert folded.batch * folded.m * folded.n * folded.k == result.sum()


@pytest.mark.parametrize(
    ("a", "b", "options", "expected"),
    [
        ((7,), (7,), {"trans_a": True, "trans_b": True}, (1, 1, 1, 7, False, False)),
        ((2, 3, 7), (7, 5), {"trans_b": True}, (1, 6, 5, 7, False, True)),
        ((2, 3, 7), (7, 5), {"trans_a": True}, (1, 6, 5, 7, False, False)),
        ((3, 7), (2, 7, 5), {}, (2, 3, 5, 7, False, False)),
        ((3, 7), (2, 7, 5), {"legacy": True}, (1, 10, 3, 7, False, True)),
        ((4, 1, 3, 7), (2, 7, 5), {"trans_b": True}, (8, 3, 5, 7, False, True)),
        ((4, 1, 3, 7), (2, 7, 5), {"trans_b": True, "legacy": True}, (8, 3, 5, 7, False, False)),
    ],
)
def test_each_path_folds_in_its_own_way(a, b, options, expected):
    p = fold_matmul(a, b, **options)
    assert (p.batch, p.m, p.n, p.k, p.trans_a, p.trans_b) == expected


@pytest.mark.parametrize(
    ("a", "b", "dtype", "message"),
    [
        ((2, 3), (3, 4), "torch.int8", "npu_quant_matmul.*catlass.quant"),
        ((2, 3), (3, 4), "float64", "not float64"),
        ((2, 3), (4, 4), "fp16", "K is 3"),
        ((2, 2, 3), (5, 3, 4), "fp16", "do not broadcast"),
        ((), (3,), "fp16", "needs a dimension"),
    ],
)
def test_it_refuses_what_torch_npu_refuses(a, b, dtype, message):
    with pytest.raises(ValueError, match=message):
        fold_matmul(a, b, dtype)
