"""However a dataset is cut up, Dask gives what one machine gives: the result, or the refusal."""

import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxloss

from .helpers import assert_same_findings
from .scenes import coco_pair

dask = pytest.importorskip("dask")
CORNERS = ("x1", "y1", "x2", "y2")


@pytest.fixture(autouse=True, scope="module")
def in_this_process():
    with dask.config.set({"scheduler": "sync", "dataframe.shuffle.method": "tasks"}):
        yield


def save(path, boxes, **columns):
    """In row groups of two. None stands for a row with no coordinates."""
    for at, name in enumerate(CORNERS):
        columns[name] = pa.array([box and box[at] for box in boxes], pa.float64())
    pyarrow.parquet.write_table(pa.table(columns), path, row_group_size=2)
    return path


def both(function, *paths, size=4, layouts=(None, None), **options):
    """The cluster's findings, once they are seen to equal the single machine's."""
    layouts = layouts[: len(paths)]
    layout = layouts if any(layouts) else None
    spread = getattr(boxloss.dask, function)(*paths, partition_size=size, layout=layout, **options)
    tables = [boxloss.read_boxes(p, layout=own) for p, own in zip(paths, layouts, strict=True)]
    assert_same_findings(spread, getattr(boxloss, function)(*tables, **options))
    return spread


@st.composite
def files(draw):
    """Boxes, columns and a layout, with the habits that one piece cannot tell from its own rows."""
    shapes = [(0, 0, 1, 1), (0, 0, 50, 50), (0, 0, 50, 48), (60, 60, 90, 90), (9, 9, 2, 2), None]
    row = st.tuples(st.integers(0, 4), st.integers(0, 2), st.sampled_from(shapes))
    rows = draw(st.lists(row, min_size=1, max_size=9))
    images, labels, boxes = (list(column) for column in zip(*rows, strict=True))
    choices = [
        [
            {"image_id": images},
            {"image_id": [["0", "1", "2", "x", "04"][k] for k in images]},
            {"image": [f"{k}.jpg" for k in images]},
            {"image": [f"{k}.jpg" for k in images], "image_id": images},
            {},
        ],
        [
            {"label_id": labels},
            {"label_id": labels, "label": [["cat", "crane", "crane"][k] for k in labels]},
            {"label": [["cat", "dog", "1"][k] for k in labels]},
            {},
        ],
        [{}, {"score": [1 / (1 + k) for k in range(len(rows))]}],
        [{}, {"id": [k or None for k in range(len(rows))][::-1]}, {"id": list(map(str, images))}],
        [{}, {"image_width": [100 + k for k in images], "image_height": [100] * len(rows)}],
    ]
    columns = {}
    for choice in choices:
        columns |= draw(st.sampled_from(choice))
    layout = draw(st.sampled_from([None, None, "normalized"]))
    if layout:
        boxes = [box and [edge / 100 for edge in box] for box in boxes]
    return boxes, columns, layout


@given(files(), files(), st.integers(2, 8), st.sampled_from([None, 0.3]), st.booleans())
def test_any_cut_gives_the_single_machine_outcome(first, second, size, min_score, scoring):
    function, drawn = ("score", (first, second)) if scoring else ("duplicates", (first,))
    with tempfile.TemporaryDirectory() as folder:
        paths = [
            save(Path(folder, f"{at}.parquet"), boxes, **columns)
            for at, (boxes, columns, _) in enumerate(drawn)
        ]
        layouts = [layout for *_, layout in drawn]
        try:
            tables = [boxloss.read_boxes(p, layout=o) for p, o in zip(paths, layouts, strict=True)]
            getattr(boxloss, function)(*tables, min_score=min_score)
        except boxloss.BadFileError:
            with pytest.raises(boxloss.BadFileError):
                getattr(boxloss.dask, function)(
                    *paths, partition_size=size, layout=layouts, min_score=min_score
                )
        else:
            both(function, *paths, size=size, layouts=layouts, min_score=min_score)


def test_two_classes_of_one_name_stay_apart(tmp_path):
    boxes, columns = [(0, 0, 50, 50)] * 8, {"image": range(8), "label": ["crane"] * 8}
    truth = save(tmp_path / "t.parquet", boxes, **columns, label_id=[1] * 7 + [2])
    pred = save(tmp_path / "p.parquet", boxes, **columns, label_id=[2] * 8)
    assert both("score", truth, pred).summary["matched"] == 1


def test_a_class_has_its_name_where_a_partition_has_no_truth_of_it(tmp_path):
    box = [(0, 0, 50, 50)]
    truth = save(tmp_path / "t.parquet", box, image=[0], label=["cat"], label_id=[1])
    pred = save(tmp_path / "p.parquet", box * 9, image=range(9), label_id=[1] * 9)
    classes = both("score", truth, pred)["classes"]
    assert (classes["label"].tolist(), classes["false_positives"].tolist()) == (["cat"], [8])


def test_units_are_settled_for_the_whole_dataset(tmp_path):
    sizes = {"image_width": [100] * 8, "image_height": [100] * 8}
    truth = save(tmp_path / "t.parquet", [(0, 0, 50, 50)] * 8, image=range(8), **sizes)
    halves = save(tmp_path / "h.parquet", [(0, 0, 0.5, 0.5)] * 8, image=range(8), **sizes)
    more = save(tmp_path / "m.parquet", [(0, 0, 0.5, 0.5)] * 9, image=range(9))
    assert both("score", truth, more, layouts=(None, "normalized")).summary["matched"] == 8
    with pytest.raises(boxloss.BadFileError, match="where pixels are expected"):
        boxloss.dask.score(truth, more, partition_size=4)
    normalized = {"layouts": ["normalized"] * 2, "size": 2}
    assert both("score", halves, halves, loss="ciou", **normalized).summary["mean_ciou"] == 1
    assert both("score", halves, more, **normalized).summary["mean_ciou"] is None


def test_folders_give_numbers_only_if_all_are_numbers(tmp_path):
    for name in ("09", "10", "11"):
        (tmp_path / f"image={name}").mkdir()
        save(tmp_path / f"image={name}" / "0.parquet", [(0, 0, 5, 5)] * 2, image_id=[int(name)] * 2)
    assert both("duplicates", tmp_path)["images"]["image"].tolist() == ["09", "10", "11"]


def assert_both_refuse(path, message):
    for run in (boxloss.duplicates, partial(boxloss.dask.duplicates, partition_size=2)):
        with pytest.raises(boxloss.BadFileError, match=message):
            run(path)


@pytest.mark.parametrize("column", ["score", "label_id", "video"])
def test_a_column_that_is_blank_in_one_piece_is_refused_by_place(tmp_path, column):
    columns = dict.fromkeys(("frame", "label", "image_height"), [1] * 4)
    path = save(
        tmp_path / "t.parquet", [(0, 0, 5, 5)] * 4, **columns, **{column: [None, None, 1, 1]}
    )
    assert_both_refuse(path, f"row 0: {column} is missing")


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({key: [2] for key in ("image", "x", "y", "w", "h")}, "boxes in different columns"),
        ({key: [2.0] for key in CORNERS} | {"image": ["x"]}, "files have different columns"),
    ],
)
def test_files_of_one_folder_must_be_alike(tmp_path, columns, message):
    save(tmp_path / "0.parquet", [(0, 0, 5, 5)], image=[1])
    pyarrow.parquet.write_table(pa.table(columns), tmp_path / "1.parquet")
    assert_both_refuse(tmp_path, message)


def test_text_may_be_stored_differently_in_each_file(tmp_path):
    names = pa.array(["a"])
    for at, image in enumerate((names, names.dictionary_encode(), names.cast(pa.large_string()))):
        save(tmp_path / f"{at}.parquet", [(0, 0, 5, 5)], image=image, unused=[at or "x"])
    assert both("duplicates", tmp_path).summary["pairs"] == 3


@pytest.mark.parametrize(
    "columns",
    [
        {"image": ["v.mp4", "v.mp4", "a.tif", "a.tif"], "frame": [1, 2, 1, 2]},
        {"image": ["a.jpg"] * 4, "image_id": [1, 2, 3, 4]},
        {"image_id": pa.array([1, 2, 2**63 + 1, 2**63 + 2], pa.uint64())},
        {"name": ["a.jpg", "b.jpg", "c.jpg", "d.jpg"], "class": [0, 0, 1, 1]},
        {"image": range(4), "width": [5, 5, 9, 9], "height": [5, 5, 9, 9]},
    ],
)
def test_what_one_piece_cannot_tell_is_settled_for_all(tmp_path, columns):
    path = save(tmp_path / "t.parquet", [(0, 0, 5, 5)] * 4, **columns)
    summary = both("score", path, path, size=2).summary
    assert (summary["images"], summary["matched"]) == (4, 4)


def test_scores_that_one_piece_lacks_are_refused(tmp_path):
    path = save(tmp_path / "t.parquet", [(0, 0, 5, 5)] * 3, score=[0.1, 0.9, float("nan")])
    assert_both_refuse(path, "row 2: score is missing")


def test_class_names_and_offsets(tmp_path):
    boxes = [(0, 0, 5, 5), (9, 9, 20, 20)] * 4
    truth = save(tmp_path / "t.parquet", boxes, image=[0, 0, 1, 1, 2, 2, 3, 3], class_id=[0, 1] * 4)
    pred = save(tmp_path / "p.parquet", boxes, image=[0, 0, 1, 1, 2, 2, 3, 3], class_id=[1, 2] * 4)
    with pytest.raises(boxloss.BadFileError, match="class_offset=-1"):
        boxloss.dask.score(truth, pred, partition_size=4)
    findings = both("score", truth, pred, class_offset=-1, names=["a", "b", "c"])
    assert (findings.summary["matched"], findings["classes"]["label"].tolist()) == (8, ["a", "b"])


@pytest.mark.parametrize("seed", range(3))
def test_every_analysis_gives_the_single_machine_figures(tmp_path, seed):
    document, results = coco_pair(seed, images=12, objects=60, found=150)
    paths = [tmp_path / f"{name}.parquet" for name in ("truth", "a", "b")]
    for path, source in zip(paths, (document, results, results[::2]), strict=True):
        pyarrow.parquet.write_table(
            boxloss.read_boxes(source).to_arrow(empty_images=True), path, 40
        )
    truth, a, b = paths
    assert both("score", truth, a, size=50).summary["ap50_lost"]["class"] > 0
    both("score", truth, a, size=50, protocol="voc", metric="giou", iou=0.3)
    assert both("audit", truth, a, size=50).summary["suspects"]
    assert both("compare", a, b, size=50, truth=truth).summary["objects_lost"]


def test_partitions_are_even(tmp_path, monkeypatch):
    from boxloss._analysis.duplicates import Duplicates

    sizes, examine = [], Duplicates.examine
    monkeypatch.setattr(
        Duplicates,
        "examine",
        lambda own, pairing: sizes.append(pairing.first.count) or examine(own, pairing),
    )
    boxloss.dask.duplicates(
        save(tmp_path / "t.parquet", [(0, 0, 5, 5)] * 60, image=range(60)), partition_size=10
    )
    assert sizes == [10] * 6


def test_a_table_that_was_cut_short_is_not_written(tmp_path):
    path = save(tmp_path / "t.parquet", [(0, 0, 5, 5)] * 8, image=[0] * 8)
    findings = boxloss.dask.duplicates(path, worst=5)
    with pytest.raises(ValueError, match="output=path and table='pairs'"):
        findings.write("pairs", tmp_path / "pairs.csv")
    findings.write("images", tmp_path / "images.csv")
    assert len((tmp_path / "images.csv").read_text().splitlines()) == 2


def test_only_paths_are_taken():
    with pytest.raises(TypeError, match="path of Parquet data, not a BoxTable"):
        boxloss.dask.score(*boxloss.demo_tables(10))
