"""What `score`, `compare`, `audit` and `duplicates` return."""

from collections.abc import Iterator, Mapping
from typing import Any

from .._analysis.steps import Result
from .._analysis.tables import Table
from .._files.raw import PathLike
from .._files.writing import TABLE_SUFFIXES, check_output, to_arrow, to_pandas, write_tables
from .._wording import check_choice

REPORT_SUFFIXES = (".html", ".htm")


class Findings(Mapping[str, Table]):
    """A summary, and tables by name, worst row first. A table is a dict of NumPy columns.

    Attributes
    ----------
    summary : dict
        Plain numbers and text, as `--json` prints them.
    settings : dict
        The options that gave them.
    """

    def __init__(self, result: Result) -> None:
        self._result = result
        self.title, self.summary, self.settings = result.title, result.summary, result.settings
        self.sources = result.sources

    def table(self, name: str, limit: int | None = None) -> Table:
        """The named table, or its first `limit` rows."""
        return self._result.table(check_choice("the table", name, self._result.tables), limit)

    def to_arrow(self, name: str | None = None, limit: int | None = None) -> Any:
        """A table, by default the first, as a `pyarrow.Table` with nulls for what is missing."""
        return to_arrow(self.table(name or next(iter(self)), limit))

    def to_pandas(self, name: str | None = None, limit: int | None = None) -> Any:
        """The same as a `pandas.DataFrame`."""
        return to_pandas(self.to_arrow(name, limit))

    def write(self, name: str, path: PathLike) -> None:
        """Save a table as CSV or Parquet."""
        if name in self._result.abridged:
            raise ValueError(
                f"only the first rows of {name!r} came back from the cluster: "
                f"to write them all, run again with output=path and table={name!r}"
            )
        check_output(path, TABLE_SUFFIXES, self._result.inputs)
        write_tables([self.to_arrow(name)], path)

    def report(self, path: PathLike, images: PathLike | None = None) -> None:
        """Save one self-contained HTML page. `images` is the folder of the pictures."""
        from .._report.page import write_report

        write_report(self._result, check_output(path, REPORT_SUFFIXES, self._result.inputs), images)

    def text(self, rows: int = 5) -> str:
        """What the command prints, with so many rows of each table."""
        from .._report.terminal import as_text

        return as_text(self._result, rows)

    def __getitem__(self, name: str) -> Table:
        if name not in self:
            raise KeyError(name)
        return self.table(name)

    def __contains__(self, name: object) -> bool:
        return name in self._result.tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._result.tables)

    def __len__(self) -> int:
        return len(self._result.tables)

    def __str__(self) -> str:
        return self.text()

    def __repr__(self) -> str:
        return f"<Findings of {self.title}, with the tables {', '.join(self)}>"

    def _repr_html_(self) -> str:
        from .._report.terminal import as_html

        return as_html(self._result)
