"""The decimal form of values."""

import pytest
import sympy

from closedform.errors import ModelError
from closedform.results.value_formatting import format_decimal


def test_number_that_is_not_real_is_refused():
    with pytest.raises(ModelError, match="no real decimal value"):
        format_decimal(sympy.sqrt(1 - sympy.log(3)), 5)
