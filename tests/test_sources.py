"""Tables in memory, tables out, and one dataset through every way in."""

import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import boxloss
from boxloss import BoxTable

from . import sample_files as samples
from .sample_files import CLASSES, HEADER, IMAGES, PRED, TRUTH
from .scenes import coco_pair

pd = pytest.importorskip("pandas")


def columns(rows):
    return dict(zip(HEADER, map(list, zip(*rows, strict=True)), strict=False))


def by_image(rows, record):
    def of(image):
        own = [row for row in rows if row[0] == image]
        scores = np.array([row[6] for row in own]) if len(rows[0]) > 6 else None
        return record(np.array([row[2:6] for row in own]), [row[1] for row in own], scores)

    return {image: of(image) for image in IMAGES}


IN_MEMORY = {
    "dict": columns,
    "pandas": lambda rows: pd.DataFrame(columns(rows)).assign(unused=[{1}] * len(rows)),
    "pandas objects": lambda rows: pd.DataFrame(columns(rows), dtype=object),
    "pandas index": lambda rows: (
        pd.DataFrame(columns(rows)).astype({"label": "category"}).set_index("image")
    ),
    "polars": lambda rows: pytest.importorskip("polars").DataFrame(columns(rows), strict=False),
    "arrow": lambda rows: pa.table(columns(rows)).to_reader(2),
    "rows": lambda rows: [dict(zip(HEADER, row, strict=False)) for row in rows],
    "arrays": lambda rows: BoxTable.from_arrays(
        [row[2:6] for row in rows],
        **{key: columns(rows).get(key) for key in ("image", "label", "score")},
    ),
    "torchvision": lambda rows: by_image(
        rows, lambda *own: dict(zip(("boxes", "labels", "scores"), own, strict=True))
    ),
    "supervision": lambda rows: by_image(
        rows,
        lambda xyxy, names, scores: SimpleNamespace(
            xyxy=xyxy,
            class_id=np.array([CLASSES.index(name) for name in names]),
            confidence=scores,
            data={"class_name": np.array(names)},
        ),
    ),
}


@settings(max_examples=12)
@given(st.integers(0, 2**32 - 1), st.integers(1, 12))
def test_one_dataset_scores_the_same_in_every_format_and_in_memory(seed, count):
    rng = np.random.default_rng(seed)
    corner = rng.uniform(5, 50, (count, 2))
    boxes = np.hstack([corner, corner + rng.uniform(10, 40, (count, 2))]).round(4)
    truth = [
        (IMAGES[rng.integers(2)], CLASSES[k % 2], *box) for k, box in enumerate(boxes.tolist())
    ]
    pred = [
        (*row[:2], *(row[2:] + rng.uniform(-3, 3, 4)).round(4).tolist(), rng.random())
        for row in truth * 2
    ]
    names = (
        "ap",
        "ap50",
        "ar100",
        "ap_small",
        "matched",
        "missed",
        "false_positives",
        "mean_ciou",
        "min_score",
    )

    def figures(*sources):
        summary = boxloss.score(*sources, protocol="coco", image_size=samples.SIZE).summary
        return {name: summary[name] for name in names}

    expected = pytest.approx(figures(columns(truth), columns(pred)), abs=1e-9)
    for name, make in IN_MEMORY.items():
        assert figures(make(truth), make(pred)) == expected, name
    with tempfile.TemporaryDirectory() as folder:
        for writer in samples.WRITERS:
            path = samples.write(writer, Path(folder, writer.__name__), truth)
            assert figures(path, columns(pred)) == expected, writer.__name__


def test_tensors(torch):
    boxes = torch.tensor([[0.0, 0, 40, 30]], requires_grad=True)
    found = [{"boxes": torch.empty(0, 4), "labels": torch.empty(0), "scores": torch.empty(0)}]
    found += [
        {
            "boxes": boxes,
            "labels": torch.tensor([3]),
            "scores": torch.tensor([0.5], dtype=torch.bfloat16),
        }
    ]
    truth = BoxTable.from_arrays(
        torch.tensor([[20, 15, 40, 30]]), image=1, label=torch.tensor([3]), fmt="cxcywh"
    )
    assert [
        boxloss.score(truth, found).summary[name] for name in ("ap", "images", "min_score")
    ] == [1, 2, 0.5]


def test_a_table_does_not_change_with_its_source():
    boxes, scores = np.array([[0.0, 0, 4, 4]]), np.array([0.5])
    frame = pd.DataFrame(boxes, columns=["x", "y", "w", "h"]).assign(score=scores, id=[7])
    tables = BoxTable.from_arrays(boxes, image=0, score=scores), boxloss.read_boxes(frame)
    boxes[:], scores[:], frame.iloc[0] = 1, 1, 1
    assert [(own.xyxy[0, 2], own.score[0]) for own in tables] == [(4, 0.5)] * 2
    assert tables[1].id.tolist() == [7]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (columns(PRED) | {"score": [1]}, "score does not have one value for each box"),
        (pd.DataFrame(columns(PRED)).replace(79, None), "DataFrame, row 3: ymax is missing"),
        (
            [{"boxes": [[0, 0, 1, 1]], "scores": [1]}, {"boxes": [[0, 0, 1, 1]]}],
            "record 1, box 0: scores is missing",
        ),
        ([{"boxes": [[0, 0, 1, 1, 9]]}], "record 0: its boxes have shape"),
        ([{"kind": "none"}], "LabelMe, Label Studio, CreateML"),
        (np.ones((2, 4)), "layout option"),
    ],
)
def test_bad_sources_name_the_place(source, message):
    with pytest.raises(boxloss.BadFileError, match=message):
        boxloss.read_boxes(source)


def assert_same_table(copy, table, ids=True):
    np.testing.assert_allclose(copy.xyxy, table.xyxy, rtol=1e-15)
    for name in (
        "image_name",
        "label_name",
        "crowd",
        "ignore",
        "score",
        *(["image", "label", "id"] if ids else []),
    ):
        np.testing.assert_array_equal(copy[name], table[name], name)

    def sizes(own):
        return dict(
            zip(
                own.images.titles.tolist(),
                [None] * own.images.size if own.sizes is None else map(str, own.sizes.tolist()),
                strict=True,
            )
        )

    unknown = "[nan, nan]"
    assert {k: v or unknown for k, v in sizes(copy).items()} == {
        k: v or unknown for k, v in sizes(table).items()
    }


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".json"])
@pytest.mark.parametrize("writer", samples.WRITERS)
def test_what_is_converted_reads_back_the_same(tmp_path, writer, suffix):
    table = boxloss.read_boxes(samples.write(writer, tmp_path / "source", TRUTH))
    if suffix == ".json" and table.normalized and table.sizes is None:
        with pytest.raises(boxloss.BadFileError, match="in pixels"):
            boxloss.write_boxes(table, tmp_path / "copy.json")
        return
    boxloss.write_boxes(table, tmp_path / f"copy{suffix}")
    copy = boxloss.read_boxes(tmp_path / f"copy{suffix}")
    if suffix == ".json" and table.normalized:
        np.testing.assert_allclose(copy.xyxy, [row[2:] for row in TRUTH])
    else:
        assert_same_table(copy, table, ids=suffix != ".json")
        assert copy.normalized == table.normalized


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".json"])
@pytest.mark.parametrize(
    "source",
    [
        coco_pair(0, images=60, flags=("iscrowd", "ignore", "difficult"))[0],
        coco_pair(0)[1],
        columns(
            [
                ("=a.jpg", "'=1", 0, 0, 1, 1),
                ("007", "12", 0, 0, 1, 1),
                ('a "b",\nc', "-", 0, 0, 1, 1),
            ]
        ),
        {"video": ["a", "b"], "frame": [1, 1], "xyxy": [[0, 0, 1, 1]] * 2},
        {"frame": [5, 9], "xyxy": [[0, 0, 1, 1]] * 2},
    ],
)
def test_flags_ids_and_odd_names_survive(tmp_path, source, suffix):
    table = boxloss.read_boxes(source)
    boxloss.write_boxes(source, tmp_path / f"copy{suffix}")
    assert_same_table(boxloss.read_boxes(tmp_path / f"copy{suffix}"), table, ids=suffix != ".json")


def test_tables_out_have_nulls(tmp_path):
    table = boxloss.read_boxes(samples.coco(tmp_path, TRUTH))
    assert pa.table(table).equals(table.to_arrow())
    assert pytest.importorskip("polars").DataFrame(table.to_arrow())["x2"].to_list() == [
        50,
        180,
        60,
    ]
    frame = table.to_pandas(empty_images=True)
    assert (frame["id"].dtype, frame["x1"].isna().tolist()) == ("Int64", [False] * 3 + [True])
    assert_same_table(boxloss.read_boxes(frame), table)
    boxes = boxloss.score(table, columns(PRED), min_score=0).to_pandas("boxes")
    assert (boxes["truth_id"].dtype, boxes["truth_id"].isna().sum(), boxes["iou"].isna().sum()) == (
        "Int64",
        2,
        3,
    )


def test_notebooks_show_names_as_text():
    table = boxloss.read_boxes(columns([("<b>a", "<i>", 0, 0, 9, 9, 0.5)]))
    for html in (table._repr_html_(), boxloss.score(table, table)._repr_html_()):
        assert "&lt;i&gt;" in html and "<i>" not in html and "<b>a" not in html


def test_column_names_must_not_contradict_fmt():
    sized = pd.DataFrame([[10, 10, 20, 20]], columns=["x", "y", "width", "height"])
    assert boxloss.pairwise(sized, [[10, 10, 20, 10]], fmt="xywh").item() == 0.5
    for call in (
        boxloss.pairwise,
        boxloss.overlaps,
        lambda own: boxloss.box_loss(own, own),
        lambda own: boxloss.nms(own, [1]),
    ):
        with pytest.raises(
            ValueError, match="x, y, width, height, but fmt is 'xyxy': pass fmt='xywh'"
        ):
            call(sized)
    with pytest.raises(ValueError, match="order"):
        boxloss.pairwise(sized.set_axis(["xmin", "xmax", "ymin", "ymax"], axis=1))
    assert boxloss.pairwise(sized.set_axis(list("abcd"), axis=1)).item() == 1
