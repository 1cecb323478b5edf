"""Write results whole or not at all, and never over an input."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from .._types import Array
from .cells import FORMULA_START
from .raw import PathLike

TABLE_SUFFIXES = (".csv", ".parquet")


def _identity(path: PathLike) -> tuple[int, int] | None:
    """The same for every name of a file or folder."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def check_output(path: PathLike, suffixes: Sequence[str], inputs: Iterable[PathLike]) -> Path:
    """Refuse a bad destination before any work is done."""
    path = Path(path)
    target = path.resolve()
    folders = {*target.parents, *path.absolute().parent.resolve().parents, path.absolute().parent}
    relations = dict.fromkeys(map(_identity, folders), "is inside") | {_identity(target): "is"}
    relations.pop(None, None)
    for source in inputs:
        if relation := relations.get(_identity(source)):
            raise ValueError(f"{path} {relation} the input {source}: write elsewhere")
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in {' or '.join(suffixes)}")
    if not target.parent.is_dir():
        raise ValueError(f"{path}: the folder {target.parent} does not exist")
    if target.exists() and not target.is_file():
        raise ValueError(f"{path} exists, and is not a regular file")
    return path


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """A draft beside `path`, which takes its place only if the block ends well."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name[:100]}.{os.urandom(4).hex()}.part")
    try:
        draft.touch(exist_ok=False)
        yield draft
        with open(draft, "rb") as file:
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise OSError(
            error.errno, os.strerror(error.errno) if error.errno else str(error), str(path)
        ) from None
    finally:
        draft.unlink(missing_ok=True)


def to_arrow(table: Mapping[str, Array]) -> Any:
    """NaN and masked entries become nulls."""
    import pyarrow as pa

    def column(values: Array) -> Any:
        kind = pa.string() if values.dtype.kind == "O" else None
        if isinstance(values, np.ma.MaskedArray):
            return pa.array(values.data, kind, mask=np.ma.getmaskarray(values))
        return pa.array(values, kind, from_pandas=True)

    return pa.table({name: column(values) for name, values in table.items()})


def to_pandas(table: Any) -> Any:
    """From Arrow. Integers and flags with nulls among them stay what they are."""
    import pandas as pd
    import pyarrow as pa

    frame = table.to_pandas()
    nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.null_count and column.type in nullable:
            frame[name] = column.to_pandas(types_mapper=nullable.get)
    return frame


def write_tables(parts: Iterable[Any], path: PathLike) -> None:
    """Write one or more Arrow tables of one schema as a CSV or Parquet file."""
    import pyarrow as pa
    import pyarrow.compute as pc
    import pyarrow.csv
    import pyarrow.parquet

    as_csv = Path(path).suffix.lower() == ".csv"
    remaining = iter(parts)
    table = next(remaining)
    writer = pyarrow.csv.CSVWriter if as_csv else pyarrow.parquet.ParquetWriter
    with replacing(path) as draft, writer(str(draft), table.schema) as file:
        while table is not None:
            for at, field in enumerate(table.schema):
                if as_csv and field.type == pa.string():
                    # A spreadsheet would run such a name as a formula; an apostrophe keeps it text.
                    safe = pc.replace_substring_regex(table[at], f"^({FORMULA_START})", r"'\1")
                    table = table.set_column(at, field, safe)
            file.write_table(table)
            table = next(remaining, None)
