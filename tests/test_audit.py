"""`audit`, on errors that are planted for it."""

import numpy as np
import pytest

import boxloss
from boxloss import BoxTable


@pytest.fixture(scope="module")
def suspects():
    """A model that is right on 60 images, and labels that are wrong on the first five."""
    boxes = np.tile([[10.0, 10, 50, 50], [100, 100, 160, 140]], (60, 1))
    images, labels = np.arange(60).repeat(2), ["cat", "dog"] * 60
    pred = BoxTable.from_arrays(
        boxes, image=images, label=labels, score=np.linspace(0.99, 0.8, 120)
    )
    labels[2], boxes[4] = "dog", [10, 10, 50, 100]
    boxes = np.vstack([boxes[1:], [[11, 10, 50, 50], [300, 300, 340, 340]]])
    truth = BoxTable.from_arrays(
        boxes, image=[*images[1:], 3, 4], label=[*labels[1:], "cat", "cat"]
    )
    findings = boxloss.audit(truth, pred)
    assert findings.summary["kinds"] == {
        "missing": 1,
        "class": 1,
        "loose": 1,
        "duplicate": 1,
        "spurious": 0,
    }
    table = findings.to_arrow().to_pylist()
    assert [row["suspicion"] for row in table] == sorted(
        (row["suspicion"] for row in table), reverse=True
    )
    return {row["image"]: row for row in reversed(table)}


@pytest.mark.parametrize(
    ("image", "kind", "box", "fix_label", "fix"),
    [
        (0, "missing", [10, 10, 50, 50], "cat", [10, 10, 50, 50]),
        (1, "class", [10, 10, 50, 50], "cat", [10, 10, 50, 50]),
        (2, "loose", [10, 10, 50, 100], "cat", [10, 10, 50, 50]),
        (3, "duplicate", [11, 10, 50, 50], None, [None] * 4),
        (4, "spurious", [300, 300, 340, 340], None, [None] * 4),
    ],
)
def test_each_kind_with_its_box_and_fix(suspects, image, kind, box, fix_label, fix):
    row, edges = suspects[image], ("x1", "y1", "x2", "y2")
    assert (row["kind"], [row[edge] for edge in edges]) == (kind, box)
    assert (row["fix_label"], [row[f"fix_{edge}"] for edge in edges]) == (fix_label, fix)
    assert sorted(suspects) == list(range(5))


def test_what_a_crowd_region_covers_is_not_missing():
    truth = BoxTable.from_arrays([[0, 0, 9, 9], [20, 0, 200, 200]], image=0, label=1, crowd=[0, 1])
    pred = BoxTable.from_arrays(
        [[0, 0, 9, 9], [30, 30, 40, 40]], image=0, label=1, score=[0.9, 0.9]
    )
    assert (
        boxloss.audit(truth, pred).summary["suspects"]
        == boxloss.audit([], []).summary["suspects"]
        == 0
    )


@pytest.mark.parametrize("model", ["yolov2", "yolov3"])
def test_errors_planted_in_voc_come_first(data, model):
    planting = pytest.importorskip("benchmarks.audit")
    truth, pred = (
        boxloss.read_boxes(data / f"arrays/voc07test_{name}.npz") for name in ("gt", model)
    )
    found = planting.found(truth, pred, seed=77)
    assert found.total() >= 120 and min(found[kind] for kind in planting.KINDS) >= 12
