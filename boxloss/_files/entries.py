"""The builder's catalogs: which columns identify an image or a class, and the entries they give."""

from collections.abc import Collection, Mapping

import numpy as np

from .._formulas.column_names import plain
from .catalog import Catalog, Coded, as_texts, combinations, distinct, texts, unnamed
from .cells import Cells
from .errors import BadFileError
from .pictures import is_picture
from .raw import RawTable
from .roles import FILE_NAMES, Roles, find_roles

_IDENTIFYING = ("image", "image_id", "frame", "alias")


def image_roles(cells: Cells, roles: Roles | None, source: str) -> Roles:
    """`roles` are those of the boxes' columns, if the images are named in the same rows."""
    listed = roles is None
    roles = roles or find_roles(cells.header, source)
    at = {
        role: column
        for role, column in roles.others.items()
        if role not in _IDENTIFYING or listed or cells.is_filled(column)
    }
    if not at.keys() & {"image", "image_id"} and not listed:
        # A column of picture names is the image, whatever it is called.
        taken = {*roles.edges, *roles.scopes, *(k for role, k in at.items() if role != "name")}
        for column in range(len(cells.header)):
            if column not in taken and cells.header[column] and cells.all_are(column, is_picture):
                at["image"] = column
                break
    return roles._replace(others=at, scopes=[k for k in roles.scopes if cells.is_filled(k)])


def image_catalog(cells: Cells, roles: Roles) -> Catalog:
    """An image is identified by all the columns that identify it."""
    at, parts = roles.others, {}
    if "image" in at:
        is_name = plain(cells.header[at["image"]]) in FILE_NAMES or "image_id" in at
        entries = cells.entries(at["image"], ids=False if is_name else None)
        parts["names" if entries.values.dtype.kind == "O" else "ids"] = entries
    if "image_id" in at:
        entries = cells.entries(at["image_id"], ids=True)
        is_name = entries.values.dtype.kind == "O" and "names" not in parts
        parts["names" if is_name else "ids"] = entries
    if "frame" in at:
        entries = cells.entries(at["frame"], ids=True)
        parts["frames" if entries.values.dtype.kind != "O" or parts else "names"] = entries
    if "alias" in at:
        parts["aliases"] = cells.entries(at["alias"], ids=False)
    if roles.scopes:
        codes, scopes = combinations([cells.entries(k, ids=False) for k in roles.scopes])
        parts["scopes"] = Coded(codes, texts(["/".join(row) for row in zip(*scopes, strict=True)]))
    if not parts:
        return unnamed(cells.count)
    codes, values = combinations(list(parts.values()))
    return Catalog(codes, **dict(zip(parts, values, strict=True)))


def label_catalog(
    cells: Cells, at: Mapping[str, int], taken: Collection[int | None], raw: RawTable
) -> Catalog:
    """The first column of integers gives the ids, and the first of text the names."""
    if raw.classes is not None:
        listed = Cells(raw.classes, raw, None, cells.evidence)
        ids, *names = (listed.entries(k, ids=k == 0) for k in range(len(listed.header)))
        codes, values = combinations([ids, *names])
        used = cells.entries(at["label_id"], ids=True)
        return link(Catalog(codes, *values), listed, used)
    as_ids = {"label_name": False, "label": None, "label_id": True, "name": None}
    found = {
        role: cells.entries(at[role], ids=ids)
        for role, ids in as_ids.items()
        if role in at and at[role] not in taken and cells.is_filled(at[role])
    }
    id_role = next((role for role in found if found[role].values.dtype.kind != "O"), None)
    name_role = next((role for role in found if found[role].values.dtype.kind == "O"), None)
    if id_role and name_role:
        codes, (ids_of, names_of) = combinations([found[id_role], found[name_role]])
        # A column that is merely called "name" names the classes only if each has one name.
        several = name_role == "name" and len(ids_of) > len(found[id_role].values)
        if not cells.evidence.any("several names for a class", several):
            return Catalog(codes, ids_of, names_of)
    if id_role:
        return Catalog(*found[id_role])
    if name_role:
        return Catalog(found[name_role].codes, names=found[name_role].values)
    return unnamed(cells.count)


def link(listed: Catalog, rows: Cells, used: Coded) -> Catalog:
    """The listed entries, and after them any others that boxes refer to by id."""
    own = listed.titles if listed.ids is None else listed.ids
    ids, wanted = own[listed.codes], used.values
    if not len(ids):  # an empty list has no type of its own
        ids = ids.astype(wanted.dtype)
    elif ids.dtype != wanted.dtype:
        ids, wanted = as_texts(ids), as_texts(wanted)
    codes, every = distinct(np.concatenate([ids, wanted]))
    if len(repeated := np.flatnonzero(codes[: len(ids)] != np.arange(len(ids)))):
        row = int(repeated[0])
        raise BadFileError(rows.place(row), f"it repeats the id {ids[row]}")
    unlisted = every[len(ids) :]
    parts = {
        name: np.concatenate([part, as_texts(unlisted) if part.dtype.kind == "O" else unlisted])
        for name, part in listed.parts().items()
        if name != "ids" and len(ids)
    }
    if "names" not in parts or listed.ids is not None:
        parts["ids" if every.dtype.kind != "O" or "names" in parts else "names"] = every
    return Catalog(codes[len(ids) :][used.codes], **parts)
