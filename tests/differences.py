"""Check gradients against central differences."""

import numpy as np


def assert_is_gradient(gradient, function, point, note=""):
    """Check every item of the gradient of the scalar `function` at the float64 `point`."""
    step, slopes = 1e-6, np.empty(point.shape)
    for position in np.ndindex(point.shape):
        nudge = np.zeros(point.shape)
        nudge[position] = step
        slopes[position] = (function(point + nudge) - function(point - nudge)) / (2 * step)
    assert type(gradient) is np.ndarray, note
    np.testing.assert_allclose(gradient, slopes, 1e-5, 1e-6, err_msg=note, strict=True)
