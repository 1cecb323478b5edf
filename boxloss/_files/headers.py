"""Settle what the columns mean, between a source's own header and the user's `layout`."""

import dataclasses

from .._formulas.column_names import CORNERS, plain
from .errors import BadFileError
from .layouts import Layout, layout_help, layout_names
from .raw import Evidence, RawTable
from .roles import NESTED, Roles, find_roles


def settle_roles(raw: RawTable, layout: Layout, evidence: Evidence) -> tuple[RawTable, Roles]:
    """Flat columns under the names that the header, or the layout, gives them."""
    raw, overruling_fmt = _apply_layout(raw, layout, evidence)
    roles = find_roles(raw.boxes.header, raw.source)
    if not roles.fmt:
        raise BadFileError(
            raw.source,
            f"the columns {', '.join(raw.boxes.header):.200} do not give a box, "
            f"as xmin, ymin, xmax and ymax would; {layout_help()}",
        )
    if overruling_fmt:  # it is for the four columns in their order
        roles = roles._replace(fmt=overruling_fmt, edges=tuple(sorted(roles.edges)))
    return raw, roles


def _apply_layout(raw: RawTable, layout: Layout, evidence: Evidence) -> tuple[RawTable, str | None]:
    """The table, and the box format to read it in if that is not its header's."""
    header, stated = raw.boxes.header, layout.box_format
    roles = find_roles(header, raw.source)
    # Plain x and y are the corner only by custom.
    is_assumed = raw.facts.assumed_fmt or (
        roles.fmt == "xywh" and plain(header[roles.edges[0]]) == "x"
    )
    if raw.laid_out or (roles.fmt == "quad" and (stated or layout.columns == CORNERS)):
        return raw, None
    if layout.angles and len(layout.columns) == 5 and roles.fmt:  # it is about the angles alone
        return raw, "cxcywh" if is_assumed and not raw.facts.assumed_fmt else None
    if not roles.fmt and any(plain(name) in NESTED for name in header):
        from .nested import flattened

        return flattened(raw, layout, evidence), None

    if stated and roles.fmt:
        if is_assumed or len(header) == 4:
            return raw.with_facts(assumed_fmt=None), stated
        if stated == roles.fmt:
            return raw, None
        note = (  # the layout may be meant for the other source
            f"{raw.source} says what its coordinates are, so the layout {stated} is not applied "
            "to it."
        )
        return raw.adding(notes=[note]), None

    if layout.columns and raw.named_by_format:
        raise BadFileError(
            raw.source,
            "it names its own fields, so its layout can only be a box format, or normalized",
        )
    if layout.columns:
        names = layout_names(layout, len(header), raw.source)
        return dataclasses.replace(raw, boxes=raw.boxes._replace(header=names)), None
    return raw.with_facts(assumed_fmt=roles.fmt) if is_assumed else raw, stated
