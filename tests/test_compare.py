"""`compare`: the agreement, and the change against a truth."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxloss
from boxloss import BoxTable

from . import sample_files as samples
from .scenes import coco_pair
from .slow_scoring import SlowScoring


def test_the_summary_and_tables_of_a_small_case(tmp_path):
    a = samples.write(samples.csv, tmp_path / "a", [(*row, 0.5) for row in samples.TRUTH])
    findings = boxloss.compare(a, samples.csv(tmp_path, samples.PRED))
    summary = findings.summary
    assert [summary[name] for name in ("matched", "class_flips", "lost", "new")] == [2, 1, 0, 1]
    assert (summary["matched_share"], summary["iou_quantiles"]["min"]) == (4 / 7, 0.75)
    assert summary["score_drift"]["mean"] == pytest.approx(0.3)
    cat, dog = 2 * 0.5 * 0.9 * 0.75, 2 * 0.5 * 0.7
    assert summary["agreement"] == pytest.approx((cat + dog) / (0.75 + 0.81 + 0.64 + 0.49 + 0.36))
    assert findings["classes"]["agreement"].tolist() == pytest.approx(
        [cat / (0.25 + 0.81 + 0.64), dog / (0.5 + 0.49 + 0.36)]
    )
    assert summary["worst_class_agreement"] is None  # too few boxes to judge
    flip = findings.table("boxes", 1)
    assert (flip["a_label"][0], flip["b_label"][0], flip["change"][0]) == (
        "dog",
        "cat",
        pytest.approx(0.89),
    )


@given(st.integers(0, 2**32 - 1))
def test_a_source_agrees_with_itself_exactly_in_any_order(seed):
    results = coco_pair(seed)[1]  # with equal, empty and inverted boxes
    shuffled = [results[k] for k in np.random.default_rng(seed).permutation(len(results))]
    summary = boxloss.compare(results, shuffled).summary
    assert (summary["agreement"], summary["worst_class_agreement"], summary["matched_share"]) == (
        1,
        1,
        1,
    )


def test_nothing_compared_is_no_agreement():
    assert boxloss.compare([], []).summary["agreement"] is None
    assert boxloss.compare(coco_pair(0)[1], []).summary["agreement"] == 0


def test_broken_models_are_told_from_noise(data):
    table, rng = boxloss.read_boxes(data / "voc2007/yolov3_results.json"), np.random.default_rng(0)

    def agreement(rows=slice(None), **changed):
        columns = {name: table[name] for name in ("xyxy", "image", "label", "score")} | changed
        other = BoxTable.from_arrays(
            columns.pop("xyxy")[rows], **{name: own[rows] for name, own in columns.items()}
        )
        summary = boxloss.compare(table, other).summary
        return summary["agreement"], summary["worst_class_agreement"]

    odds = table.score / (1 - table.score + 1e-9) * np.exp(rng.normal(0, 0.15, table.count))
    sides = np.tile(table.xyxy[:, 2:] - table.xyxy[:, :2], 2)
    assert agreement() == (1, 1)
    assert agreement(score=odds / (1 + odds)) == pytest.approx((0.999, 0.998), abs=1e-3)
    assert agreement(score=rng.permutation(table.score))[0] == pytest.approx(0.19, abs=0.01)
    assert agreement(xyxy=table.xyxy + 0.12 * sides)[0] == pytest.approx(0.62, abs=0.02)
    assert agreement(np.argsort(-table.score)[3000:])[0] == pytest.approx(0.76, abs=0.01)
    overall, worst = agreement(table.label != 1)
    assert (overall > 0.97, worst) == (True, 0)


def test_the_change_in_ap_and_the_objects_lost():
    document, a = coco_pair(1)
    b = a[::2]
    findings, slow = (
        boxloss.compare(a, b, truth=document),
        [SlowScoring(document, own) for own in (a, b)],
    )
    summary, least = findings.summary, slow[0].best_score()
    assert summary["ap_change"] == pytest.approx(slow[1].figure(0) - slow[0].figure(0), abs=1e-12)
    in_a, in_b = (set(own.at(least)[0].values()) for own in slow)
    table = findings["objects"]
    assert dict(zip(table["truth_row"].tolist(), table["status"], strict=True)) == dict.fromkeys(
        in_a - in_b, "lost"
    ) | dict.fromkeys(in_b - in_a, "gained")
    assert (summary["objects_lost"], summary["objects_gained"]) == (
        len(in_a - in_b),
        len(in_b - in_a),
    )
    assert boxloss.compare(a, a, truth=document).summary["ap_change_interval"] == [0, 0]


def test_the_interval_is_that_of_resampling_the_images():
    truth, a = boxloss.demo_tables(1000)
    rng = np.random.default_rng(5)
    b = dataclasses.replace(a, xyxy=a.xyxy + rng.normal(0, 1.5, (a.count, 1)))

    def resampled(table, images):
        rows = [np.flatnonzero(table.images.codes == image) for image in images]
        chosen, copies = np.concatenate(rows), np.arange(len(images)).repeat(list(map(len, rows)))
        score = None if table.score is None else table.score[chosen]
        return BoxTable.from_arrays(
            table.xyxy[chosen],
            image=copies,
            label=table.label[chosen],
            score=score,
            crowd=table.crowd[chosen],
        )

    changes = []
    for images in rng.integers(0, 60, (200, 60)):
        own, *models = (resampled(table, images) for table in (truth, a, b))
        changes.append(
            np.diff([boxloss.score(own, model).summary["ap"] for model in models]).item()
        )
    low, high = boxloss.compare(a, b, truth=truth).summary["ap_change_interval"]
    assert (low, high) == pytest.approx(
        np.quantile(changes, [0.025, 0.975]), abs=0.15 * (high - low)
    )


def _grid(count, **columns):
    left = np.arange(count) * 50.0
    return {
        "image": ["a"] * count,
        "x1": left,
        "y1": left * 0,
        "x2": left + 40,
        "y2": left * 0 + 40,
    } | columns


@pytest.mark.parametrize("top", [1, 0.3])
def test_a_rare_class_that_vanishes_is_judged(top):
    a = _grid(40, label=["cat"] * 38 + ["boat"] * 2, score=np.array([0.99] * 38 + [0.5] * 2) * top)
    summary = boxloss.compare(a, {name: own[:38] for name, own in a.items()}).summary
    assert (summary["worst_class"], summary["worst_class_agreement"]) == ("boat", 0)


def test_a_faint_near_copy_does_not_take_a_confident_partner():
    a = {"x1": [0, 1], "y1": [0, 0], "x2": [100, 101], "y2": [9, 9], "score": [0.9, 0.02]}
    agreement = boxloss.compare(a, a | {"score": [0.02, 0.9]}).summary["agreement"]
    assert agreement == pytest.approx(99 / 101)


def test_classes_take_the_names_of_the_truth():
    a = _grid(12, label=[0] * 6 + [1] * 6, score=[0.9] * 12)
    truth = boxloss.read_boxes(_grid(12, label=a["label"]), names=["cat", "dog"])
    b = {name: own[:6] for name, own in a.items()}
    assert boxloss.compare(a, b, truth=truth).summary["worst_class"] == "dog"
