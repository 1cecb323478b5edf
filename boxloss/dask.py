"""boxloss on Dask: lazy matrices, and scoring of Parquet datasets larger than memory.

Work runs on whatever Dask scheduler is current, such as a `distributed.Client`. Each task uses
one thread, so Dask's own settings decide how many cores are busy.
"""

from importlib.util import find_spec

if not all(map(find_spec, ("dask", "pandas"))):
    raise ModuleNotFoundError('this needs Dask: run `pip install ".[dask]"` in a clone of boxloss')

from ._cluster.datasets import audit, compare, duplicates, score
from ._cluster.matrices import pairwise

__all__ = ["audit", "compare", "duplicates", "pairwise", "score"]
