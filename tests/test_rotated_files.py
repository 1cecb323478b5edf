"""Rotated boxes from files and models, through the analyses."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss import BadFileError, BoxTable, read_boxes

from .stand_ins import constant
from .test_rotated import DEG, rectangles

pytestmark = pytest.mark.usefixtures("in_tmp_path")
QUAD = boxloss.convert([50, 40, 60, 10, 30], DEG, "quad")
WORDS, SMALL = (" ".join(map(repr, (QUAD / scale).tolist())) for scale in (1, 100))
REGION = {
    "x": QUAD[0],
    "y": QUAD[1],
    "width": 60,
    "height": 10,
    "rotation": 30,
    "rectanglelabels": ["a"],
}
RESULT = {"value": REGION, "type": "rectanglelabels", "original_width": 100, "original_height": 100}
SHAPE = {"label": "a", "points": QUAD.reshape(4, 2).tolist(), "shape_type": "rotation"}
SOURCES = {
    "dota/P1.txt": (f"imagesource:GoogleEarth\ngsd:0.1\n{WORDS} ship 0\n", None),
    "results/Task1_ship.txt": (f"P1 0.9 {WORDS}\n", None),
    "obb/a.txt": (f"0 {SMALL}\n", None),
    "corners.csv": (f"x1,y1,x2,y2,x3,y3,x4,y4\n{WORDS.replace(' ', ',')}\n", None),
    "angle.csv": ("image,cx,cy,w,h,theta\na,50,40,60,10,-30\n", "cxcywh_deg_ccw"),
    "bare.txt": (f"a 50 40 60 10 {math.pi / 6}\n", "label cxcywh_rad"),
    "cvat.xml": (
        '<annotations><image name="a"><box label="b" xtl="20" ytl="35" xbr="80" ybr="45" '
        'rotation="30"/></image></annotations>',
        None,
    ),
    "rolabelimg.xml": (
        f"<annotation><object><name>a</name><robndbox><cx>50</cx><cy>40</cy><w>60</w><h>10</h>"
        f"<angle>{math.pi / 6}</angle></robndbox></object></annotation>",
        None,
    ),
    "coco.json": (
        [
            {
                "image_id": 1,
                "category_id": 1,
                "bbox": [20, 35, 60, 10],
                "attributes": {"rotation": 30},
            }
        ],
        None,
    ),
    "labelme.json": ({"shapes": [SHAPE]}, None),
    "studio.json": ([{"data": {"image": "a.jpg"}, "annotations": [{"result": [RESULT]}]}], None),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_gives_the_same_corners_and_writes_them_back(name):
    content, layout = SOURCES[name]
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content))
    table = read_boxes(name.partition("/")[0], layout=layout)
    assert_allclose(table.quads * (100 if table.normalized else 1), [QUAD])
    for copy in ("copy.csv", "copy.parquet"):
        boxloss.write_boxes(table, copy)
        assert_array_equal(read_boxes(copy).quads, table.quads)


def test_a_bow_tie_is_refused_by_its_line():
    Path("a.txt").write_text(f"{WORDS} ship 0\n0 0 2 2 2 0 0 2 ship 0\n")
    with pytest.raises(BadFileError, match=r"line 2: .*crosses itself"):
        read_boxes("a.txt")


def pair():
    truth, rng = rectangles(400, 1, extent=300), np.random.default_rng(2)
    pred = truth + rng.normal(0, [1, 1, 0, 0, 15], truth.shape)
    shared = {"image": np.arange(400) % 7, "label": np.arange(400) % 3, "fmt": DEG}
    tables = (
        BoxTable.from_arrays(truth, **shared),
        BoxTable.from_arrays(pred, score=rng.random(400), **shared),
    )
    return truth, pred, *tables


def test_the_analyses_use_the_turned_boxes():
    truth_boxes, pred_boxes, truth, pred = pair()
    groups = {"groups1": (pred.image, pred.label), "groups2": (truth.image, truth.label)}
    expected = boxloss.match(pred_boxes, truth_boxes, scores=pred.score, fmt=DEG, **groups)
    findings = boxloss.score(truth, pred, min_score=0, protocol="coco")
    assert 0 < findings.summary["matched"] == len(expected.rows) < 400
    assert findings.summary["mean_iou"] == pytest.approx(expected.values.mean())
    assert boxloss.compare(pred, pred, truth=truth).summary["agreement"] == 1
    assert "fix_y4" in boxloss.audit(truth, pred)["suspects"]
    crossed = BoxTable.from_arrays([[0, 0, 90, 9, 45], [0, 0, 90, 9, -45]], image=1, fmt=DEG)
    assert boxloss.duplicates(crossed).summary["pairs"] == 0  # though their hulls are equal
    pytest.importorskip("jinja2")
    findings.report("report.html")
    assert "<line" in Path("report.html").read_text()


def test_upright_predictions_meet_rotated_truth():
    truth = BoxTable.from_arrays([[50, 50, 80, 10, 90]], image=1, fmt=DEG)
    assert (
        boxloss.score(truth, BoxTable.from_arrays([[45, 10, 55, 90]], image=1)).summary["mean_iou"]
        == 1
    )


def test_on_dask():
    pytest.importorskip("dask")
    *_, truth, pred = pair()
    boxloss.write_boxes(truth, "truth.parquet"), boxloss.write_boxes(pred, "pred.parquet")
    spread = boxloss.dask.score("truth.parquet", "pred.parquet", partition_size=300).summary
    assert spread["ap"] == pytest.approx(boxloss.score(truth, pred).summary["ap"])


def test_real_dota_labels_find_themselves_by_dotas_rule(data):
    truth = read_boxes(data / "rotated/dota")
    columns = {"image": truth.image, "label": truth.label, "score": np.ones(truth.count)}
    summary = boxloss.score(truth, BoxTable.from_arrays(truth.quads, fmt="quad", **columns)).summary
    assert (summary["protocol"], summary["ap"], summary["matched"], summary["ignored"]) == (
        "dota",
        pytest.approx(1),
        917,
        67,
    )


def test_the_head_of_an_oriented_yolo():
    pytest.importorskip("onnxruntime")
    rows = [[25, 20, 30, 5, 0.9, math.pi / 6], [25, 20, 30, 5, 0.8, 0.53], [25, 20, 30, 5, 0.7, -1]]
    model = constant(
        {"output0": np.float32([rows]).swapaxes(1, 2).copy()},
        [1, 3, 64, 64],
        task="obb",
        names={0: "ship"},
    )
    table = boxloss.onnx.Detector(model).predict(np.zeros((128, 128, 3), np.uint8))
    assert_allclose(table.score, [0.9, 0.7])
    assert_allclose(table.quads[0], QUAD, atol=1e-4)


def test_degrees_are_not_taken_for_radians():
    with pytest.raises(BadFileError, match="cxcywh_deg"):
        read_boxes({"cx": [5], "cy": [5], "w": [4], "h": [2], "angle": [-150]}, layout="cxcywh_rad")
