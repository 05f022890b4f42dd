import numpy as np
import pytest
from numpy.testing import assert_allclose

import closedform as cf


@pytest.mark.parametrize(("quantity", "expected"), [("H_L", 1), ("F_L", 4)])
def test_cumulative_quantity_is_zero_at_length_zero(quantity, expected):
    function = cf.derive("biased-coin", quantity).function()
    assert_allclose(function(p=0.5, L=[0, 1]), [0, expected])
    assert np.isnan(function(p=2, L=0))
    result = cf.sweep("even", quantity, {"p": [0.3, 0.5]}, at={"L": 0})
    assert not np.any(result[quantity])
    assert not np.any(cf.derive("even", quantity).function()(p=[1e-18, 0.3], L=0))


def test_function_of_a_rate_refuses_length_zero():
    with pytest.raises(cf.ModelError, match="at least 1"):
        cf.derive("even", "h_L").function()(p=0.5, L=0)
