"""One list of entries for two catalogs."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._files.catalog import Catalog, are_distinct, as_texts, texts
from .._types import Array, Indices


class Joined(NamedTuple):
    """Each catalog's entries as positions in `titles`.

    Those of the first come first, in the order of its ids or else its names. So a position also
    breaks ties, in tables and, as in pycocotools, between equal scores.
    """

    first: Indices
    second: Indices
    titles: Array


def _order(catalog: Catalog, entries: Indices) -> Indices:
    keys = (catalog.titles if catalog.ids is None or catalog.scopes is not None else catalog.ids)[
        entries
    ]
    if keys.dtype.kind != "O":
        return entries[np.argsort(keys, kind="stable")]
    names = keys.tolist()
    order = np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)
    if all(name[:1].isdigit() or name.rpartition(".")[0][-1:].isdigit() for name in names[:100]):
        lengths = np.fromiter(map(len, names), np.intp, len(names))  # 9.jpg comes before 10.jpg
        order = order[np.argsort(lengths[order], kind="stable")]
    return entries[order]


def _told_apart(titles: Array, ids: Sequence[object]) -> Array:
    repeated = {title for title, times in Counter(titles.tolist()).items() if times > 1}
    pairs = zip(titles.tolist(), ids, strict=True)
    return texts(
        [
            f"{title}#{own}" if title in repeated and own is not None else str(title)
            for title, own in pairs
        ]
    )


def joined(
    first: Catalog,
    second: Catalog,
    partners: Indices,
    second_titles: Array | None = None,
    needed: Array | bool = True,
) -> Joined:
    """`partners` gives the first's entry for each of the second's, or -1.

    An entry of the second that has no partner and is not `needed` gets no place of its own.
    """
    own = _order(first, np.arange(first.size))
    extra = _order(second, np.flatnonzero((partners < 0) & needed))
    places = np.empty(first.size, np.intp)
    places[own] = np.arange(first.size)
    other_places = np.append(places, -1)[partners]
    other_places[extra] = first.size + np.arange(len(extra))

    sides = [first.titles, second.titles if second_titles is None else second_titles]
    only_second_names = first.titles.dtype.kind != "O" and second.names is not None
    if sides[0].dtype != sides[1].dtype and (len(extra) or only_second_names):
        sides = [as_texts(side) for side in sides]
    titles = np.concatenate([sides[0][own], sides[1][extra].astype(sides[0].dtype)])
    if only_second_names:
        titles[other_places[other_places >= 0]] = sides[1][other_places >= 0]
    if ((first.names is not None and first.ids is not None) or len(extra)) and not are_distinct(
        titles
    ):
        ids = [
            [None] * len(rows) if c.ids is None else c.ids[rows].tolist()
            for c, rows in ((first, own), (second, extra))
        ]
        titles = _told_apart(titles, ids[0] + ids[1])
    return Joined(places, other_places, titles)
