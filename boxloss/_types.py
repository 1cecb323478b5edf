"""Type aliases that every layer shares."""

from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.intp]
Invalid: TypeAlias = Literal["raise", "empty", "reorder"]
Engine: TypeAlias = Literal["auto", "cython", "numba"]
