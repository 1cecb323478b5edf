"""Which images, classes and units of two sources are the same, and when the boxes object."""

import dataclasses

import numpy as np
import pytest

import boxloss
from boxloss import BadFileError, BoxTable

from .helpers import put

pytestmark = pytest.mark.usefixtures("in_tmp_path")
BOXES = [[10, 10, 30, 30], [50, 50, 80, 80], [5, 60, 25, 90]]


def table(count=None, **columns):
    count = count or len(next(iter(columns.values())))
    return {"xyxy": BOXES[:count], **columns}


def coco(images, categories, used):
    """`used` has an image id and a class id for each of BOXES."""
    return {
        "images": [
            {"id": own, "file_name": name, "width": 100, "height": 100}
            for own, name in images.items()
        ],
        "categories": [{"id": own, "name": name} for own, name in categories.items()],
        "annotations": results(used),
    }


def results(used):
    sides = boxloss.convert(BOXES, "xyxy", "xywh").tolist()
    return [
        {"image_id": image, "category_id": label, "bbox": box}
        for (image, label), box in zip(used, sides, strict=False)
    ]


def matched(*sources, **options):
    return boxloss.score(*sources, **options).summary["matched"]


@pytest.mark.parametrize(
    "columns",
    [
        {"video": ["v1", "v2"], "image": ["1.jpg", "1.jpg"]},
        {"video_id": [1, 2], "image_id": [1, 1]},
        {"image_id": [1, 1], "frame": [0, 1]},
        {"image": ["s.tif", "s.tif"], "image_id": [1, 1], "frame": [0, 1]},
        {"subset": ["a", "a"], "camera": [1, 2], "frame": [0, 0]},
        {"image": ["cam1/1.jpg", "cam2/1.jpg"]},
        {"image": ["a.jpg", "a.png"]},
    ],
)
def test_every_column_that_identifies_an_image_counts(columns):
    swapped = {name: column[::-1] for name, column in columns.items()}
    assert (
        matched(table(**columns), table(**columns)),
        matched(table(**columns), table(**swapped), image_key="name"),
    ) == (2, 0)


def test_folders_that_both_use_are_kept_apart():
    assert (
        matched(
            table(image=["cam1/1.jpg", "cam2/2.jpg"]),
            table(image=["/x/cam2/1.jpg", "/x/cam2/2.jpg"]),
        )
        == 1
    )
    assert matched(table(image=["a/img1/1.jpg", "b/img1/1.jpg"]), table(image=["a/1", "b/1"])) == 2
    for first, second in (
        ({"video": ["v1"], "frame": [0]}, {"video": ["v2"], "frame": [0]}),
        ({"image": ["s.tif"], "frame": [0]}, {"image": ["s.tif"], "frame": [7]}),
    ):
        with pytest.raises(BadFileError, match="share no image"):
            matched(table(**first), table(**second))
    with pytest.raises(BadFileError, match="could be"):
        matched(table(video=["a", "b"], frame=[0, 0]), table(frame=[0, 0]))


def test_cvat_projects_and_frames():
    def track(task, frame, box):
        edges = " ".join(
            f'{name}="{edge}"' for name, edge in zip(("xtl", "ytl", "xbr", "ybr"), box, strict=True)
        )
        return f'<track label="fox" task_id="{task}"><box frame="{frame}" {edges}/></track>'

    two_videos = put(
        "a.xml", f"<annotations>{track(1, 0, BOXES[0])}{track(2, 0, BOXES[0])}</annotations>"
    )
    assert [boxloss.duplicates(two_videos).summary[name] for name in ("images", "pairs")] == [2, 0]
    video = put(
        "b.xml", f"<annotations>{track(1, 0, BOXES[0])}{track(1, 1, BOXES[1])}</annotations>"
    )
    mot = put("det.txt", "1,-1,10,10,20,20,0.9,-1,-1,-1\n2,-1,50,50,30,30,0.9,-1,-1,-1\n")
    assert [
        matched(video, pred)
        for pred in (
            table(frame=[0, 1]),
            mot,
            table(image=["frame_000000.png", "frame_000001.png"]),
        )
    ] == [2] * 3


@pytest.mark.parametrize("written", [("IMG_1.jpg", "pen_2.jpg"), ("IMG_1.jpg", "IMG_2.jpg")])
def test_a_stale_name_in_a_voc_file(written):
    for number, (name, box) in enumerate(zip(written, BOXES, strict=False), 1):
        edges = "".join(
            f"<{tag}>{edge}</{tag}>"
            for tag, edge in zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
        )
        put(
            f"t/pen_{number}.xml",
            f"<annotation><filename>{name}</filename><object><name>a</name><bndbox>{edges}</bndbox></object></annotation>",
        )
    assert [
        matched("t", table(image=names)) for names in (["pen_1.jpg", "pen_2.jpg"], list(written))
    ] == [2, 2]


def test_ids_that_are_file_stems():
    used, classes = [(1, 1), (2, 1), (3, 1)], {1: "fox"}
    truth = coco({0: "1.jpg", 1: "2.jpg", 2: "3.jpg"}, classes, [(k - 1, 1) for k, _ in used])
    assert matched(truth, results(used)) == 3  # only the stems account for every id
    either = coco({2: "1.jpg", 3: "2.jpg", 1: "3.jpg"}, classes, [(2, 1), (3, 1), (1, 1)])
    with pytest.raises(BadFileError, match="pass image_key='name'; if not, image_key='id'"):
        matched(either, results(used))
    assert [matched(either, results(used), image_key=key) for key in ("name", "id")] == [3, 0]


def test_classes_that_the_sources_settle():
    image = {1: "a.jpg"}
    roboflow = coco(image, {0: "fox", 1: "fox"}, [(1, 1)])
    assert (
        matched(roboflow, table(image=["a"], label=["fox"]))
        == matched(roboflow, table(image=["a"], label=["Fox"]))
        == 1
    )
    digits = coco(image, {k + 1: str(k) for k in range(10)}, [(1, 2), (1, 3)])
    assert [
        matched(digits, table(image=["a"] * 2, **own))
        for own in ({"class_name": [1, 2]}, {"label": [1, 2]}, {"class_id": [2, 3]})
    ] == [2] * 3
    assert (
        matched(
            table(name=["a.jpg", "b.jpg"], cls=[0, 1]), table(name=["a.jpg", "b.jpg"], cls=[1, 0])
        )
        == 0
    )


@pytest.mark.parametrize(
    ("ids", "written", "options"),
    [
        ([0, 1, 2], [1, 2, 3], {"class_offset": -1}),
        ([1, 2, 3], [0, 1, 2], {"class_offset": 1}),
        ([1, 17, 62], [0, 15, 56], {"class_map": "80to91"}),
        ([1, 17, 62], [1, 16, 57], {"class_offset": -1, "class_map": "80to91"}),
        ([0, 15, 56], [1, 17, 62], {"class_map": "91to80"}),
        ([100, 200, 300], [0, 1, 2], {"class_map": "position"}),
    ],
)
def test_another_numbering_of_classes_is_named_and_can_be_chosen(ids, written, options):
    truth = coco({1: "a.jpg"}, {own: f"c{own}" for own in ids}, [(1, own) for own in ids])
    pred = results([(1, own) for own in written])
    with pytest.raises(
        BadFileError,
        match="pass " + " ".join(f"{name}={own!r}" for name, own in options.items()) + ";",
    ):
        matched(truth, pred)
    assert matched(truth, pred, **options) == 3
    assert matched(truth, pred, class_offset=0) == sum(np.equal(ids, written))


@pytest.fixture(scope="module")
def demo():
    def numbered(own):
        return BoxTable.from_arrays(
            own.xyxy, image=own.images.codes, label=own.labels.codes, score=own.score
        )

    return [numbered(own) for own in boxloss.demo_tables(8000)]


def changed(own, **columns):
    columns = {name: own[name] for name in ("xyxy", "image", "label", "score")} | columns
    return BoxTable.from_arrays(columns.pop("xyxy"), **columns)


def test_wrong_readings_of_a_real_sized_dataset(demo):
    truth, pred = demo
    as_corners = [
        {"image_id": image, "category_id": label, "bbox": box, "score": score}
        for image, label, box, score in zip(
            *(pred[name].tolist() for name in ("image", "label", "xyxy", "score")), strict=True
        )
    ]
    unit_boxes = pred.xyxy / 640
    unit_boxes[0] = 50
    for wrong, way_out in (
        (changed(pred, image=pred.image + 1), "image_offset=-1"),
        (changed(pred, label=pred.label + 1), "class_offset=-1"),
        (changed(pred, xyxy=unit_boxes), "layout='normalized'"),
        (as_corners, "layout='xyxy'"),
    ):
        with pytest.raises(BadFileError, match=way_out):
            boxloss.score(truth, wrong)
    assert matched(truth, boxloss.read_boxes(as_corners, layout="xyxy")) == matched(truth, pred)


@pytest.mark.parametrize("seed", range(10))
def test_a_model_that_is_merely_bad_is_scored(demo, seed):
    (truth, pred), rng = demo, np.random.default_rng(seed)
    for bad in (
        changed(pred, label=rng.permutation(pred.label)),
        changed(pred, label=np.full(pred.count, seed)),
        changed(pred, xyxy=rng.permutation(pred.xyxy)),
        dataclasses.replace(pred, xyxy=pred.xyxy + 10 * seed + 30),
    ):
        assert boxloss.score(truth, bad).summary["ap"] < 0.1


def test_a_long_name_costs_no_more_than_its_length():
    names = ["a" * 200_000, *map(str, range(50_000))]
    own = BoxTable.from_arrays(np.tile(BOXES[0], (len(names), 1)), image=names)
    assert len(boxloss.score(own, own)["images"]["image"]) == len(names)


_TWO_BY_TWO = {"x1": [0, 50, 0, 50], "y1": [0] * 4, "x2": [40, 90, 40, 90], "y2": [40] * 4}
_LABELLED = _TWO_BY_TWO | {"image": [1, 1, 2, 2], "label": ["cat", "dog"] * 2}


def test_an_unknown_column_that_could_be_the_image_or_class_is_asked_about():
    tiled = _TWO_BY_TWO | {"tile": ["p", "p", "q", "q"]}
    with pytest.raises(ValueError, match="If tile does, call it image"):
        boxloss.score(tiled, tiled)
    cats = _TWO_BY_TWO | {"image": [1, 1, 2, 2]}
    with pytest.raises(ValueError, match="If species does, call it label"):
        boxloss.score(_LABELLED, cats | {"species": ["cat"] * 4})
    found = boxloss.score(_LABELLED, cats | {"pred_class": ["cat"] * 4, "pred_score": [0.9] * 4})
    assert found.summary["matched"] == 2
    assert (
        "No object is found of 1 class (dog), which costs 0.500 of AP50." in found.summary["notes"]
    )


@pytest.mark.parametrize("analysis", [boxloss.score, boxloss.audit])
def test_swapped_arguments_are_refused(analysis):
    with pytest.raises(ValueError, match="swapped"):
        analysis(_LABELLED | {"score": [0.9, 0.8, 0.7, 0.6]}, _LABELLED)


def test_an_audit_with_no_evidence_says_so():
    assert "finds only 0 of 4 labels" in boxloss.audit(_LABELLED, []).summary["notes"][0]


def test_records_join_by_their_ids_or_else_by_position():
    targets = [
        {"boxes": [[50 * k, 0, 50 * k + 40, 40]], "labels": [1], "image_id": np.array([k])}
        for k in (2, 0, 1)
    ]
    outputs = [{"boxes": own["boxes"], "cls": [1], "conf": [0.9]} for own in targets]
    with_ids = [own | {"scores": [0.9]} for own in targets[::-1]]
    for pred in (outputs, with_ids):
        summary = boxloss.score(targets, pred).summary
        assert (summary["ap"], summary["notes"]) == (pytest.approx(1), [])
    assert "Lists of 3 and 2 records" in boxloss.score(targets, outputs[:2]).summary["notes"][0]


def test_of_two_better_formats_the_best_is_advised():
    corners = np.array([[100.0 * k + 50, 60, 100 * k + 90, 90] for k in range(90)])
    written = np.vstack([corners[:35], boxloss.convert(corners[35:], "xyxy", "cxcywh")])
    results = [
        {"image_id": 1, "category_id": 1, "bbox": box, "score": 1} for box in written.tolist()
    ]
    with pytest.raises(BadFileError, match=r"If that is right, pass .*cxcywh"):
        boxloss.score({"image_id": [1] * 90, "label": [1] * 90, "xyxy": corners}, results)
