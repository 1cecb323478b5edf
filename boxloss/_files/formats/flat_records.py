"""A list of JSON records that are the rows of a table, as supervision and pandas write them."""

from functools import partial
from typing import Any

from ..catalog import texts
from ..errors import BadFileError
from ..raw import Column, Columns, RawTable
from ..roles import names_boxes


def fits(source: str, records: list[Any]) -> bool:
    return names_boxes(list(map(str, records[0])), source)


def _column(records: list[Any], key: str, source: str) -> Column:
    cells = [record.get(key) for record in records]
    if not any(isinstance(cell, list | dict) for cell in cells):
        return texts(cells)
    import pyarrow as pa

    try:
        return pa.array(cells)
    except (ValueError, TypeError, OverflowError) as error:
        raise BadFileError(source, f"{key} is not alike in every record: {error}") from None


def read(source: str, records: list[Any]) -> RawTable:
    def place(row: int) -> str:
        return f"{source}, record {row + 1}"

    for row, record in enumerate(records):
        if not isinstance(record, dict):
            raise BadFileError(place(row), "it is not an object like the others")
    keys = list({key: None for record in records for key in record})
    columns = [partial(_column, records, key, source) for key in keys]
    return RawTable(source, Columns(list(map(str, keys)), columns, place))
