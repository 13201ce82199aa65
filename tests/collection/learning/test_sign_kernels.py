import numpy as np
import pytest

from hashlens.codes import pack_bits
from hashlens.collection.learning.sign_kernels import combine_signs, multiply_signs


@pytest.mark.parametrize("row_count", [0, 1, 4, 51])
def test_kernels_match_dense_products(row_count):
    random = np.random.default_rng(row_count)
    signs = random.choice([-1, 1], (row_count, 40))
    weights, coefficients = random.standard_normal(40, np.float32), random.standard_normal(row_count, np.float32)
    np.testing.assert_allclose(multiply_signs(pack_bits(signs > 0), weights), signs @ weights, atol=1e-4)
    np.testing.assert_allclose(combine_signs(pack_bits(signs > 0), coefficients), coefficients @ signs, atol=1e-4)
