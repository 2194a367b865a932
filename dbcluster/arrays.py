"""Names for the array types in signatures, and for the labels that are no cluster."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

NOISE = -1  # the label of sparse background
UNLABELLED = -2  # the label of a row that lacks a feature, or whose group has no model: NULL in SQL
