"""Every figure and column of `score`, against a slow restatement and the datasets' own tools."""

import contextlib
import io
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

import boxloss

from .helpers import random_boxes
from .scenes import coco_pair, corners, saved
from .slow_scoring import ERRORS, SIZES, THRESHOLDS, SlowScoring, exact, overlap, share

TWELVE = [
    "ap",
    "ap50",
    "ap75",
    "ap_small",
    "ap_medium",
    "ap_large",
    "ar1",
    "ar10",
    "ar100",
    "ar_small",
    "ar_medium",
    "ar_large",
]
AS_WRITTEN = {"class_offset": 0, "image_key": "id"}
SEEDS = st.integers(0, 2**32 - 1)
REAL = [
    ("coco/instances_val2014_100.json", "coco/instances_val2014_fakebbox100_results.json"),
    ("voc2007/ground_truth.json", "voc2007/yolov3_results.json"),
]


def close(expected):
    return pytest.approx(expected, abs=1e-9)


def rows_of(table):
    columns = {
        name: [None if cell != cell else cell for cell in own.tolist()]
        for name, own in table.items()
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


CASES = [
    {},
    {"protocol": "voc"},
    {"metric": "giou", "iou": 0.3},
    {"max_detections": 4, "min_score": 0.3, "miss_loss": 2.5},
    {"min_score": 0, "iou": 0.75},
]


@pytest.fixture(
    scope="module", params=[(seed, case) for seed in range(3) for case in CASES], ids=str
)
def scored(request):
    seed, options = request.param
    document, results = coco_pair(seed, flags=("iscrowd", "difficult"))
    protocol, iou = options.get("protocol", "coco"), options.get("iou", 0.5)
    cap = options.get("max_detections", 100 if protocol == "coco" else None)
    slow = SlowScoring(document, results, protocol, options.get("metric", "iou"), cap)
    least = options["min_score"] if "min_score" in options else slow.best_score(iou)
    return boxloss.score(document, results, **options), slow, least, iou, options


def test_every_key_of_the_summary(scored):
    findings, slow, least, iou, options = scored
    summary, errors = dict(findings.summary), Counter(kind for kind, *_ in slow.errors(least, iou))
    inverted = [k for k, own in enumerate(slow.results) if min(own["bbox"][2:]) < 0]
    assert summary.pop("ap50_lost") == close(slow.ap50_lost())
    assert summary.pop("errors") == {kind: errors[kind] for kind in ERRORS}
    assert summary.pop("inverted_places") == [f"a list of results, results[{k}]" for k in inverted]
    assert ["lift it with max_detections=0" in note for note in summary.pop("notes")] == [True] * (
        slow.cap == 4
    )
    settings = {"protocol": "coco", "metric": "iou"} | {
        key: options[key] for key in options.keys() & {"protocol", "metric"}
    }
    fixed = {"min_score": least, "iou": iou, "loss": "giou", "images": 6, "inverted": len(inverted)}
    assert summary == close(slow.figures() | slow.rates(least, iou) | settings | fixed)


def test_classes_sizes_and_images(scored):
    findings, slow, least, iou, options = scored
    pairs, _, _, missed = slow.at(least, iou)

    def losses(key, value):
        rates = slow.rates(least, iou, key, value)
        own = [
            1 - exact("giou", slow.results[k], slow.truth[row])
            for k, row in pairs.items()
            if slow.truth[row][key] == value
        ]
        return rates, own + [options.get("miss_loss", 1)] * (
            rates["missed"] + rates["false_positives"]
        )

    expected = []
    for label, name in slow.classes.items():
        rates, charged = losses("category_id", label)
        ap, ap50, ap75 = (
            slow.figure(0, own, label) for own in (THRESHOLDS, THRESHOLDS[:1], THRESHOLDS[5:6])
        )
        expected.append(
            {
                "label": name,
                "ap": ap,
                "ap50": ap50,
                "ap75": ap75,
                **rates,
                "mean_loss": np.mean(charged),
            }
        )
    assert rows_of(findings["classes"]) == list(
        map(close, sorted(expected, key=lambda row: row["ap"]))
    )

    images = rows_of(findings["images"])
    assert [row["loss"] for row in images] == sorted((row["loss"] for row in images), reverse=True)
    for row in images:
        rates, charged = losses("image_id", int(row.pop("image")[:-4]))
        assert row == close({name: rates.get(name, sum(charged)) for name in row})

    for row, (name, (low, high)) in zip(rows_of(findings["sizes"]), SIZES.items(), strict=True):
        found, lost = (
            sum(low <= slow.truth[k]["area"] <= high for k in own)
            for own in (pairs.values(), missed)
        )
        figures = {kind: slow.figure(k, size=(low, high)) for k, kind in enumerate(("ap", "ar"))}
        assert row == close(
            {
                "size": name,
                **figures,
                "matched": found,
                "missed": lost,
                "recall": share(found, found + lost),
            }
        )


def described(slow, k, row):
    """The columns that say who and where a prediction and a true box are."""
    columns = {}
    for prefix, records, at in (("pred", slow.results, k), ("truth", slow.truth, row)):
        values = (
            [None] * 6 if at is None else [records[at].get("id", at), at, *corners(records[at])]
        )
        columns |= zip(
            (f"{prefix}_{name}" for name in ("id", "row", "x1", "y1", "x2", "y2")),
            values,
            strict=True,
        )
    owner = slow.truth[row] if k is None else slow.results[k]
    return columns | {
        "image": f"{owner['image_id']}.jpg",
        "label": slow.classes[owner["category_id"]],
    }


def test_boxes_and_matches(scored):
    findings, slow, least, iou, options = scored
    pairs, false, ignored, missed = slow.at(least, iou)
    expected = dict.fromkeys(pairs.items(), "matched") | {(None, row): "missed" for row in missed}
    expected |= {(k, None): "false positive" for k in false} | {
        (k, None): "ignored" for k in ignored
    }
    rows = rows_of(findings["boxes"])
    assert {(row["pred_row"], row["truth_row"]): row["status"] for row in rows} == expected
    assert [row["loss"] for row in rows] == sorted((row["loss"] for row in rows), reverse=True)
    assert rows_of(findings["matches"]) == [row for row in rows if row["status"] == "matched"]
    for row in rows:
        k, true, status = row["pred_row"], row["truth_row"], row["status"]
        names = ("iou", "giou", "diou", "ciou", "eiou", "focal_eiou")
        values = {
            name: exact(name, slow.results[k], slow.truth[true]) if status == "matched" else None
            for name in names
        }
        loss = (
            1 - values["giou"]
            if status == "matched"
            else options.get("miss_loss", 1) * (status != "ignored")
        )
        score = None if k is None else slow.results[k]["score"]
        assert row == close(
            described(slow, k, true)
            | values
            | {"status": status, "loss": loss, "pred_score": score}
        )


def test_errors_confusion_and_curves(scored):
    findings, slow, least, iou, options = scored
    errors, rows = slow.errors(least, iou), rows_of(findings["errors"])
    assert [row["score"] or 0 for row in rows] == sorted(
        (row["score"] or 0 for row in rows), reverse=True
    )
    by_box = {
        (row["pred_row"], row["truth_row"] if row["type"] == "missed" else None): row
        for row in rows
    }
    assert len(by_box) == len(rows) == len(errors)
    for kind, k, true in errors:
        row = by_box[k, true if k is None else None]
        true = row["truth_row"] if kind == "background" and "metric" in options else true
        assert row == close(
            described(slow, k, true)
            | {"type": kind, "score": None if k is None else slow.results[k]["score"]}
            | {
                "truth_label": None
                if true is None
                else slow.classes[slow.truth[true]["category_id"]]
            }
            | {"iou": None if None in (k, true) else overlap(slow.results[k], slow.truth[true])}
        )

    def label(records, at):
        return None if at is None else slow.classes[records[at]["category_id"]]

    pairs, _, _, missed = slow.at(least, iou)
    cells = [
        *pairs.items(),
        *((k, true if kind == "class" else None) for kind, k, true in errors if k is not None),
    ]
    cells += [(None, true) for true in missed if true not in [own for _, own in cells]]
    expected = Counter((label(slow.truth, true), label(slow.results, k)) for k, true in cells)
    assert {
        (row["truth_label"], row["pred_label"]): row["count"]
        for row in rows_of(findings["confusion"])
    } == expected

    curves = rows_of(findings["curves"])
    true_scores = {(label(slow.results, k), slow.results[k]["score"]) for k in slow.at(0, iou)[0]}
    assert {(row["label"], row["score"]) for row in curves} == true_scores
    for row in curves:
        rates = slow.rates(row["score"], iou, "category_id", int(row["label"][-1]))
        assert row == close(row | {name: rates[name] for name in ("precision", "recall", "f1")})


def pycocotools_figures(truth, results):
    with contextlib.redirect_stdout(io.StringIO()):
        coco = pytest.importorskip("pycocotools.coco").COCO(truth)
        evaluator = pytest.importorskip("pycocotools.cocoeval").COCOeval(
            coco, coco.loadRes(str(results)), "bbox"
        )
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return {
        name: None if value == -1 else value
        for name, value in zip(TWELVE, evaluator.stats, strict=True)
    }


def assert_as_pycocotools(truth, results):
    summary = boxloss.score(truth, results, protocol="coco", **AS_WRITTEN).summary
    assert {name: summary[name] for name in TWELVE} == close(pycocotools_figures(truth, results))


@settings(max_examples=25)
@given(
    SEEDS,
    st.sampled_from([8.0, 0.7, 3.3, 16.0]),
    st.sampled_from([(6, 3, 120), (1, 2, 300), (2, 1, 30)]),
)
def test_ties_and_exact_thresholds_as_in_pycocotools(tmp_path_factory, seed, unit, shape):
    images, classes, found = shape
    pair = coco_pair(seed, images, classes, found=found, unit=unit, flags=("iscrowd", "ignore"))
    assert_as_pycocotools(*saved(tmp_path_factory.mktemp("coco"), *pair))


def test_a_scene_large_enough_for_the_index(tmp_path):
    def records(boxes, **fields):
        sides = boxloss.convert(boxes, "xyxy", "xywh").tolist()
        return [
            {"image_id": 1, "category_id": k % 9, "bbox": box, "id": k + 1, "area": box[2] * box[3]}
            | {key: own(k) for key, own in fields.items()}
            for k, box in enumerate(sides)
        ]

    boxes = random_boxes(700, extent=600)
    document = {"info": {}, "images": [{"id": 1}], "categories": [{"id": k} for k in range(9)]}
    truth = records(boxes, iscrowd=lambda k: int(k % 2))
    results = records(boxes + np.random.default_rng(1).random((700, 1)) * 4, score=lambda k: k % 13)
    assert_as_pycocotools(*saved(tmp_path, document | {"annotations": truth}, results))


@pytest.mark.parametrize(("truth", "results"), REAL)
def test_real_files_as_in_pycocotools_and_hotcoco(data, truth, results):
    assert_as_pycocotools(data / truth, data / results)
    hotcoco = pytest.importorskip("hotcoco")
    coco = hotcoco.COCO(str(data / truth))
    evaluator = hotcoco.COCOeval(coco, coco.loadRes(str(data / results)), "bbox")
    evaluator.evaluate()
    tide, names = (
        evaluator.tide_errors(),
        dict(zip(ERRORS, ("Loc", "Cls", "Both", "Dupe", "Bkg", "Miss"), strict=True)),
    )
    summary = boxloss.score(data / truth, data / results, min_score=0).summary
    assert summary["errors"] == {kind: tide["counts"][name] for kind, name in names.items()}
    assert summary["ap50_lost"] == pytest.approx(
        {kind: tide["delta_ap"][name] for kind, name in names.items()}, abs=1e-6
    )


def test_the_better_model_looks_better(data):
    v2, v3 = (
        boxloss.score(
            data / "arrays/voc07test_gt.npz", data / f"arrays/voc07test_{name}.npz"
        ).summary
        for name in ("yolov2", "yolov3")
    )
    assert all(v2[name] > v3[name] for name in ("ap", "ap50", "f1"))


def lvis_pair(seed):
    document, results = coco_pair(seed, images=3, classes=6, objects=12, found=1000, flags=())
    rng = np.random.default_rng(seed)
    for image in document["images"]:
        present = {
            own["category_id"] for own in document["annotations"] if own["image_id"] == image["id"]
        }
        image["neg_category_ids"] = [
            k for k in range(1, 7) if k not in present and rng.random() < 0.5
        ]
        image["not_exhaustive_category_ids"] = [k for k in sorted(present) if rng.random() < 0.4]
    for category in document["categories"]:
        category["frequency"] = "rcf"[category["id"] % 3]
    return document, results


def assert_as_lvis_api(truth, results, monkeypatch):
    lvis = pytest.importorskip("lvis")
    monkeypatch.setattr(np, "float", float, raising=False)  # it still uses the old alias
    evaluator = lvis.LVISEval(str(truth), str(results), "bbox")
    evaluator.run()
    names = {"ap": "AP", "ap50": "AP50", "ap75": "AP75", "ar": "AR@300"}
    names |= {f"ap_{word}": f"AP{word[0]}" for word in (*SIZES, "rare", "common", "frequent")}
    names |= {f"ar_{word}": f"AR{word[0]}@300" for word in SIZES}
    expected = {
        ours: None if evaluator.results[theirs] == -1 else evaluator.results[theirs]
        for ours, theirs in names.items()
    }
    summary = boxloss.score(truth, results, **AS_WRITTEN).summary
    assert {name: summary[name] for name in ["protocol", *names]} == close(
        expected | {"protocol": "lvis"}
    )


@pytest.mark.parametrize("seed", range(6))
def test_lvis(tmp_path, monkeypatch, seed):
    truth, results = saved(tmp_path, *lvis_pair(seed))
    assert_as_lvis_api(truth, results, monkeypatch)
    boxloss.write_boxes(truth, tmp_path / "copy.json")
    assert_as_lvis_api(tmp_path / "copy.json", results, monkeypatch)


def test_real_lvis(data, tmp_path, monkeypatch):
    truth, rng = data / "coco/lvis_val_100.json", np.random.default_rng(0)
    objects = json.loads(truth.read_text())["annotations"]
    results = [
        {
            "image_id": own["image_id"],
            "bbox": (own["bbox"] * rng.uniform(0.9, 1.1, 4)).tolist(),
            "score": rng.random(),
        }
        | {
            "category_id": (own if rng.random() < 0.7 else objects[rng.integers(len(objects))])[
                "category_id"
            ]
        }
        for own in objects * 3
    ]
    (tmp_path / "results.json").write_text(json.dumps(results))
    assert_as_lvis_api(truth, tmp_path / "results.json", monkeypatch)


@pytest.mark.parametrize("seed", range(5))
def test_mot_leaves_out_what_trackeval_does(tmp_path, seed):
    rng = np.random.default_rng(seed)
    truth, found = (
        random_boxes(count, seed + k, extent=30, size=8) + np.array([0, 0, 20, 20])
        for k, count in enumerate((40, 60))
    )
    classes, frames, found_frames = (
        rng.choice([1, 1, 1, 2, 3, 7, 8, 9, 12], 40),
        rng.integers(1, 4, 40),
        rng.integers(1, 4, 60),
    )
    flags, scores = (classes == 1) & (rng.random(40) < 0.9), rng.random(60)
    sides = [boxloss.convert(own, "xyxy", "xywh") for own in (truth, found)]
    np.savetxt(
        tmp_path / "gt.txt",
        np.column_stack([frames, np.arange(40), sides[0], flags, classes, np.ones(40)]),
        "%.17g",
        ",",
    )
    np.savetxt(
        tmp_path / "det.txt",
        np.column_stack([found_frames, -np.ones(60), sides[1], scores, -np.ones((60, 3))]),
        "%.17g",
        ",",
    )

    values = boxloss.pairwise(truth, found) * (frames[:, None] == found_frames)
    rows, cols = linear_sum_assignment(-np.where(values < 0.5, 0, values))
    kept = np.setdiff1d(
        np.arange(60), cols[(values[rows, cols] >= 0.5) & np.isin(classes[rows], [2, 7, 8, 12])]
    )
    expected = boxloss.score(
        boxloss.BoxTable.from_arrays(truth[flags], image=frames[flags]),
        boxloss.BoxTable.from_arrays(found[kept], image=found_frames[kept], score=scores[kept]),
        min_score=0,
        image_offset=0,
    ).summary
    summary = boxloss.score(tmp_path / "gt.txt", tmp_path / "det.txt", min_score=0).summary
    assert (summary["protocol"], summary["ignored"]) == ("mot", 60 - len(kept))
    assert len(kept) < 60
    for name in ("ap", "matched", "missed", "false_positives"):
        assert summary[name] == close(expected[name])


def counts(*sources, **options):
    summary = boxloss.score(*sources, min_score=0, **options).summary
    return [summary[name] for name in ("matched", "missed", "false_positives", "ignored")]


def test_regions_forgive_what_is_inside_and_difficult_objects_what_matches(tmp_path):
    large, small = [0, 0, 80, 80], [10, 10, 20, 20]
    pred = boxloss.BoxTable.from_arrays([large, small], image=1, label="Car", score=[0.9, 0.8])
    for flag, expected in (("crowd", [0, 0, 0, 2]), ("ignore", [0, 0, 1, 1])):
        assert (
            counts(
                boxloss.BoxTable.from_arrays([large], image=1, label="Car", **{flag: True}), pred
            )
            == expected
        )
    flagged = {
        "categories": [{"id": 1, "name": "Car"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": large, "ignore": 1}],
    }
    assert (counts(flagged, pred), counts(flagged, pred, protocol="coco")) == (
        [0, 0, 0, 2],
        [1, 0, 1, 0],
    )
    (tmp_path / "1.txt").write_text(
        "Car 0 0 0 90 90 99 99 1 1 1 1 1 1 0\nDontCare -1 -1 -10 0 0 80 80 -1 -1 -1 -1000 "
        "-1000 -1000 -10\n"
    )
    assert counts(tmp_path, pred) == [0, 1, 0, 2]


def test_without_scores_there_is_no_ap_and_the_best_pair_goes_first():
    truth = boxloss.BoxTable.from_arrays([[0, 0, 10, 10]], image=1)
    summary = boxloss.score(
        truth, boxloss.BoxTable.from_arrays([[0, 0, 10, 6], [0, 0, 10, 9]], image=1)
    ).summary
    assert [summary[name] for name in ("ap", "ap50_lost", "min_score", "mean_iou")] == [
        None,
        None,
        None,
        0.9,
    ]
    assert summary["errors"]["duplicate"] == 1
    assert boxloss.score(truth, []).summary["ap"] == 0


def test_ap_under_a_metric_for_boxes_that_do_not_touch():
    truth = boxloss.BoxTable.from_arrays([[0, 0, 3, 3]], image=1)
    pred = boxloss.BoxTable.from_arrays([[4, 0, 7, 3]], image=1, score=0.5)
    own = boxloss.formula(lambda a, b: boxloss.ops.nwd(a, b) ** 2)
    assert [
        boxloss.score(truth, pred, metric=metric).summary["ap"] for metric in ("iou", "nwd", own)
    ] == close([0, 0.5, 0.1])


def test_threads_change_nothing():
    tables = boxloss.demo_tables(80_000)
    assert boxloss.score(*tables, threads=1).summary == boxloss.score(*tables, threads=4).summary
