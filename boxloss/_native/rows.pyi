from typing import Any, TypeGuard

import numpy as np

from .._arrays.inputs import Array

def readable(array: object) -> TypeGuard[Array]: ...
def result_dtype(*arrays: Array) -> np.dtype[Any]: ...
