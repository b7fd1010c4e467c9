"""The kernels' own half-float conversions and exp, against NumPy's and exact arithmetic."""

import numpy as np
import pytest

import sparsekit as sk


def each_alone(values, dtype, step=1):
    """Pass every value through a kernel unchanged, apart from its dtype."""
    strided = np.repeat(values, step)[::step]
    return sk.segment_sum(strided[None], [0], dtype=dtype)[0]


@pytest.fixture(params=["float16", "bfloat16"])
def half(request):
    if request.param == "bfloat16":
        return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)
    return np.dtype(np.float16)


@pytest.mark.parametrize("step", [1, 2])
def test_every_half_widens_exactly(half, step):
    halves = np.arange(2**16, dtype=np.uint16).view(half)
    with np.errstate(invalid="ignore"):  # on Arm, NumPy warns of the signalling NaNs
        expected = halves.astype(np.float32)
    np.testing.assert_array_equal(each_alone(halves, np.float32, step), expected)


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_narrowing_rounds_once_to_the_nearest_even(half, wide):
    infinity = int(np.array(np.inf, half).view(np.uint16))
    codes = np.arange(infinity + 1, dtype=np.uint16)
    grid = codes.view(half).astype(np.float64)
    grid[-1] = 2 * grid[-2] - grid[-3]  # where infinity would lie if the steps went on
    ties = ((grid[:-1] + grid[1:]) / 2).astype(wide)
    for values, expected in [
        (np.nextafter(ties, wide(0)), codes[:-1]),
        (ties, codes[:-1] + codes[:-1] % 2),
        (np.nextafter(ties, wide(np.inf)), codes[1:]),
    ]:
        np.testing.assert_array_equal(each_alone(values, half).view(np.uint16), expected)
        np.testing.assert_array_equal(each_alone(-values, half).view(np.uint16) & 0x7FFF, expected)


@pytest.mark.parametrize(("dtype", "lowest"), [(np.float32, -110), (np.float64, -760)])
def test_exp_is_accurate_down_to_underflow(dtype, lowest):
    x = np.linspace(lowest, 0, 50_001).astype(dtype)
    shares = sk.segment_softmax(np.stack([x, np.zeros_like(x)]), [0, 0])[0]
    powers = np.exp(x.astype(np.longdouble))
    limits = np.finfo(dtype)
    np.testing.assert_allclose(
        shares, powers / (1 + powers), rtol=4 * limits.eps, atol=limits.smallest_subnormal
    )
