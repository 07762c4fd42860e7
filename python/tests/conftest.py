import os

import numpy as np
import pytest

# JAX reads this once, whichever test imports it first.
os.environ["JAX_NUM_CPU_DEVICES"] = "8"


@pytest.fixture
def rng():
    return np.random.default_rng(0)
