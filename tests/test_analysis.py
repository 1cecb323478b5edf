"""`score` and `duplicates` on small files."""

import json

import numpy as np
import pytest

import boxloss

from . import sample_files as samples
from .sample_files import PRED, SIZE, TRUTH

COUNTS = ("matched", "missed", "false_positives", "ignored")


@pytest.fixture
def files(tmp_path):
    def write(truth=TRUTH, pred=PRED, writers=(samples.csv, samples.csv)):
        sides = zip(writers, ("truth", "pred"), (truth, pred), strict=True)
        return [samples.write(writer, tmp_path / name, rows) for writer, name, rows in sides]

    return write


def pycocotools_matches(truth_path, pred_path):
    """The id pairs matched, and the ids of missed, false and ignored boxes."""
    coco = pytest.importorskip("pycocotools.coco").COCO(truth_path)
    evaluator = pytest.importorskip("pycocotools.cocoeval").COCOeval(
        coco, coco.loadRes(str(pred_path)), "bbox"
    )
    params = evaluator.params
    params.iouThrs, params.maxDets, params.areaRng = [0.5], [10**6], params.areaRng[:1]
    evaluator.evaluate()
    matched, missed, false, ignored = set(), set(), set(), set()
    for image in filter(None, evaluator.evalImgs):
        for own, other, skip in zip(
            image["dtIds"], image["dtMatches"][0], image["dtIgnore"][0], strict=True
        ):
            (ignored if skip else matched if other else false).add(
                (int(other) * (not skip), own - 1)
            )
        truths = zip(image["gtIds"], image["gtMatches"][0], image["gtIgnore"], strict=True)
        missed |= {(own, 0) for own, other, skip in truths if not other and not skip}
    return matched, missed, false, ignored


def check_against_pycocotools(truth, pred):
    findings = boxloss.score(truth, pred, min_score=0, max_detections=0)
    expected = pycocotools_matches(truth, pred)
    assert [findings.summary[name] for name in COUNTS] == [len(boxes) for boxes in expected]
    table = findings["boxes"]
    pairs = np.column_stack([np.ma.filled(table[name], 0) for name in ("truth_id", "pred_row")])
    for status, boxes in zip(
        ("matched", "missed", "false positive", "ignored"), expected, strict=True
    ):
        assert set(map(tuple, pairs[table["status"] == status].tolist())) == boxes


@pytest.mark.parametrize(
    ("truth", "pred"),
    [
        ("coco/instances_val2014_100.json", "coco/instances_val2014_fakebbox100_results.json"),
        ("voc2007/ground_truth.json", "voc2007/yolov3_results.json"),
    ],
)
def test_real_files_match_as_in_pycocotools_box_for_box(data, truth, pred):
    check_against_pycocotools(data / truth, data / pred)


def test_ties_and_crowds_match_as_in_pycocotools(tmp_path):
    rng = np.random.default_rng(0)

    def box():
        return {
            "image_id": int(rng.integers(9)),
            "category_id": int(rng.integers(2)),
            "bbox": rng.integers(1, 5, 4).tolist(),
        }

    truth = [box() | {"id": k + 1, "area": 1, "iscrowd": int(k % 9 == 0)} for k in range(300)]
    document = {
        "info": {},
        "images": [{"id": k} for k in range(9)],
        "categories": [{"id": 0}, {"id": 1}],
    }
    (tmp_path / "truth.json").write_text(json.dumps(document | {"annotations": truth}))
    (tmp_path / "pred.json").write_text(json.dumps([box() | {"score": k % 4} for k in range(500)]))
    check_against_pycocotools(tmp_path / "truth.json", tmp_path / "pred.json")


def test_tables_are_worst_first(files):
    findings = boxloss.score(*files(), min_score=0)
    assert findings["images"]["image"].tolist() == ["a.jpg", "b.jpg"]
    assert findings["images"]["loss"].tolist() == [2.25, 1]
    assert findings["classes"]["mean_loss"].tolist() == [2 / 3, 1.25 / 2]
    assert findings["boxes"]["status"].tolist() == [
        *["false positive"] * 2,
        "missed",
        *["matched"] * 2,
    ]
    assert findings["boxes"]["pred_id"].tolist() == [1, 3, None, 0, 2]
    assert findings.table("matches", 1)["giou"].tolist() == [0.75]
    assert boxloss.score(*files(), ignore_classes=True).summary["matched"] == 3
    assert boxloss.score(*files(), min_score=0.7).summary["false_positives"] == 1


def test_losses_through_the_onnx_graphs(files, monkeypatch):
    pytest.importorskip("onnxruntime")
    scorer = boxloss.onnx.Scorer  # the graphs run on the CPU provider in place of CUDA
    monkeypatch.setattr(boxloss.onnx, "Scorer", lambda model, device: scorer(model, "cpu"))
    by_graphs, by_kernels = (
        boxloss.score(*files(), device=device).summary for device in ("cuda", "cpu")
    )
    assert by_graphs["mean_ciou"] == pytest.approx(by_kernels["mean_ciou"], abs=1e-12)


def test_inverted_boxes_are_counted_and_placed(files):
    pred = [*PRED, ("a.jpg", "dog", 180, 20, 100, 90, 1)]
    summary = boxloss.score(*files(pred=pred), min_score=0).summary
    assert [summary[name] for name in (*COUNTS, "inverted")] == [2, 1, 2, 1, 1]
    assert summary["inverted_places"][0].endswith("boxes.csv, line 6")


def test_normalised_boxes(files):
    truth, pred = files(writers=(samples.yolo, samples.yolo))
    summary = boxloss.score(truth, pred).summary
    assert (summary["mean_giou"], summary["mean_ciou"]) == (pytest.approx(0.875), None)
    assert "image size" in summary["notes"][0]
    with pytest.raises(ValueError, match="ciou needs pixels"):
        boxloss.score(truth, pred, loss="ciou")
    in_pixels = files()
    expected = boxloss.score(*in_pixels).summary["mean_ciou"]
    assert boxloss.score(truth, pred, image_size=SIZE).summary["mean_ciou"] == pytest.approx(
        expected
    )
    with pytest.raises(ValueError, match="size of image"):
        boxloss.score(truth, in_pixels[1])


@pytest.mark.parametrize(
    ("first", "second", "matched"),
    [
        (["x/1.jpg", "x/2.jpg"], ["C:\\data\\2.PNG", "1"], [1, 0]),
        (["x/1.jpg", "y/1.jpg"], ["y/1.jpg", "x/1.png"], [1, 0]),
        (["0007.jpg", "0010.jpg"], [10, 7], [1, 0]),
        (["x/1.jpg", "y/1.jpg"], ["/data/y/1.jpg", "/data/x/1.jpg"], [1, 0]),
        (["v1.1", "v1.2"], ["v1.2.jpg", "other"], [1]),
    ],
)
def test_image_names_are_joined(files, first, second, matched):
    truth, pred = ([(name, "cat", 0, 0, 50, 50) for name in names] for names in (first, second))
    table = boxloss.score(*files(truth, pred))["matches"]
    assert table["truth_row"][np.argsort(table["pred_row"])].tolist() == matched


@pytest.mark.parametrize(
    ("truth", "pred", "message"),
    [
        (TRUTH, [("c.jpg", "cat", 0, 0, 50, 50)], "share no image"),
        (TRUTH, [("a.jpg", 0, 0, 0, 50, 50)], "share no class"),
        (TRUTH, [("a.jpg", "cat", 0, 0, 0.5, 0.5)], "normalized"),
        ([(f"{x}/a.jpg", "cat", 0, 0, 9, 9) for x in "xy"], PRED, "could be"),
    ],
)
def test_files_that_cannot_be_joined(files, truth, pred, message):
    with pytest.raises(boxloss.BadFileError, match=message):
        boxloss.score(*files(truth, pred))


def test_accents_join_however_they_are_encoded(files):
    truth, pred = ([(f"caf{e}.jpg", f"v{e}lo", 0, 0, 50, 50)] for e in ("\xe9", "e\u0301"))
    assert boxloss.score(*files(truth, pred)).summary["matched"] == 1


def test_duplicates(tmp_path):
    findings = boxloss.duplicates(samples.coco(tmp_path, [*PRED, (*TRUTH[1], 0.1)]))
    assert [findings.summary[name] for name in ("pairs", "same_class", "cross_class")] == [2, 1, 1]
    assert [findings["same_class"][name].item() for name in ("a_id", "b_id", "iou")] == [
        102,
        103,
        0.98,
    ]
    assert [findings["cross_class"][name].item() for name in ("a_id", "b_id")] == [101, 104]


@pytest.mark.parametrize(
    ("images", "keys"),
    [
        ([(1, "2.jpg"), (2, "1.jpg")], {"image_id": 2, "file_name": "2.jpg"}),
        ([(1, "a.jpg"), (2, "b.jpg")], {"image_id": "1"}),
        ([(1, "v.mp4"), (2, "v.mp4")], {"image_id": 1}),
    ],
)
def test_results_find_their_image(tmp_path, images, keys):
    box = {"category_id": 1, "bbox": [0, 0, 9, 9]}
    listed = [{"id": own, "file_name": name} for own, name in images]
    (tmp_path / "truth.json").write_text(
        json.dumps({"images": listed, "annotations": [box | {"image_id": 1}]})
    )
    (tmp_path / "pred.json").write_text(json.dumps([box | keys]))
    summary = boxloss.score(tmp_path / "truth.json", tmp_path / "pred.json").summary
    assert (summary["matched"], summary["images"]) == (1, 2)


def test_a_least_score_leaves_the_truth_alone(files):
    assert (
        boxloss.score(*files([(*row, 0.1) for row in TRUTH]), min_score=0.5).summary["matched"] == 2
    )
