"""What is particular to each format, and to the ways in which tools write it."""

import json
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import boxloss
from boxloss import BadFileError, read_boxes
from boxloss._files.formats import coco

from . import sample_files as samples
from .helpers import put
from .sample_files import PRED, SIZE, TRUTH

pytestmark = pytest.mark.usefixtures("in_tmp_path")
RESULT = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4], "score": 0.5}


def ultralytics_results(first_class=1, **extra):
    return [
        {
            "image_id": image[:-4],
            "category_id": samples.CLASSES.index(label) + first_class,
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            "score": 0.9,
        }
        | dict.fromkeys(extra, image)
        for image, label, x1, y1, x2, y2 in TRUTH
    ]


@pytest.mark.parametrize("source", ["data/data.yaml", "data", "data/labels/val"])
@pytest.mark.parametrize(
    "results", [ultralytics_results(file_name=True), ultralytics_results(), ultralytics_results(0)]
)
def test_an_ultralytics_dataset_against_its_predictions(tmp_path, source, results):
    samples.write(samples.ultralytics, tmp_path / "data", TRUTH)
    put("data/labels/train/other.txt", "0 .5 .5 .2 .2\n")
    (tmp_path / "data/labels/val/empty.txt").unlink()  # a background picture needs no file
    findings = boxloss.score(source, put("predictions.json", results))
    assert [findings.summary[name] for name in ("ap", "images", "matched")] == [1, 3, 3]
    assert sorted(findings["classes"]["label"]) == ["cat", "dog"]


def test_ultralytics_on_coco_itself_writes_cocos_ids():
    put("data.yaml", f"val: val.txt\nnames: {list(range(80))}\n")
    put("val.txt", "./images/val2017/009.jpg\n")
    put("labels/val2017/009.txt", "0 .1 .1 .1 .1\n15 .5 .5 .1 .1\n56 .8 .8 .1 .1\n")
    results = [
        RESULT | {"image_id": 9, "category_id": label, "bbox": [at, at, 10, 10]}
        for label, at in ((1, 5), (17, 45), (62, 75))
    ]
    assert (
        boxloss.score("data.yaml", put("predictions.json", results), image_size=(100, 100)).summary[
            "ap"
        ]
        == 1
    )


def test_splits_are_never_merged_unasked():
    for split in ("train", "valid"):
        put(f"root/{split}/labels/a.txt", "0 .5 .5 .2 .2\n" * len(split))
    with pytest.raises(BadFileError, match="splits train and val"):
        read_boxes("root")
    assert [read_boxes("root", split=split).count for split in ("train", "val", "all")] == [
        5,
        5,
        10,
    ]
    put("root/data.yaml", "train: ../train/images\nval: ../valid/images\nnames: [fox]\n")
    assert read_boxes("root").facts.notes == ("root is a dataset, of which the split val is read.",)
    assert set(read_boxes("root/valid").label_name) == {"fox"}
    assert read_boxes("root/data.yaml", split="all").images.titles.tolist() == [
        "train/labels/a",
        "valid/labels/a",
    ]
    with pytest.raises(BadFileError, match="no split 'test'"):
        read_boxes("root/data.yaml", split="test")


@pytest.mark.parametrize("suffix", ["jpg", "JPEG", "png", "bmp", "tif", "webp", "mpo"])
def test_sizes_come_from_the_headers_as_a_viewer_turns_the_picture(tmp_path, suffix):
    exif = Image.Exif()
    exif[0x0112] = 6
    turned = suffix in ("jpg", "webp")
    (tmp_path / "elsewhere").mkdir()
    Image.new("RGB", SIZE[::-1] if turned else SIZE).save(
        f"elsewhere/a.{suffix}", **{"exif": exif} if turned else {}
    )
    put("labels/a.txt", "0 .5 .5 .2 .2\n")
    assert read_boxes("labels", images="elsewhere").sizes.tolist() == [list(SIZE)]


@pytest.mark.parametrize(
    ("rows", "options", "scored"),
    [
        ("0.000000e+00 2.0e-01 2.0e-01 2.0e-01 2.0e-01", {}, False),
        ("0 .1 .1 .3 .1 .2 .3", {}, False),
        ("0 .1 .1 .3 .1 .2 .3 .9", {}, True),
        ("0 .2 .2 .2 .2\n0 .1 .1 .3 .1 .3 .3 .2 .25", {}, False),
        ("0 .1 .1 .3 .1 .3 .3 .1 .3", {}, False),
        ("0 .2 .1 .3 .2 .2 .3 .1 .2", {"layout": "yolo-segment"}, False),
        ("0 .2 .2 .2 .2 .15 .15 2 0 0 0", {}, False),
        ("0 .2 .2 .2 .2 .15 .15 .25 .25\n" * 10, {}, False),
        ("0 .2 .2 .2 .2 .15 .15 .8 .9", {"layout": "yolo-pose"}, True),
        ("0 .2 .2 .2 .2 .9 7", {}, True),
    ],
)
def test_yolo_rows_of_every_task(rows, options, scored):
    put("labels/a.txt", rows)
    table = read_boxes("labels", **options)
    assert_allclose(table.xyxy, [[0.1, 0.1, 0.3, 0.3]] * len(rows.splitlines()))
    assert (table.label[0], table.score is not None and table.score[0]) == (0, scored and 0.9)


def test_keypoints_are_told_from_polygons_by_the_dataset_or_the_user():
    put("labels/a.txt", "0 .4 .4 .6 .4 .5 .5")
    with pytest.raises(BadFileError, match="yolo-segment"):
        read_boxes("labels")
    put("data.yaml", "names: [a]\nkpt_shape: [1, 2]")
    assert_allclose(read_boxes("labels").xyxy, [[0.1, 0.2, 0.7, 0.6]])


def test_text_with_spaces_in_classes_optional_flags_and_titles():
    put(
        "t/a.txt",
        "imagesource:Drone\ngsd:0.5\nfox 1 2 4 6\nbarn owl 1 2 4 6\nold barn owl 1 2 4 6 "
        "difficult\n",
    )
    table = read_boxes("t", layout="label xyxy difficult")
    assert (table.label.tolist(), table.ignore.tolist()) == (
        ["fox", "barn owl", "old barn owl"],
        [False, False, True],
    )
    assert table.xyxy.tolist() == [[1, 2, 4, 6]] * 3
    with pytest.raises(BadFileError, match="line 1: it has 6 columns, but the layout names 5"):
        read_boxes(put("a.txt", "fox 0.9 1 2 4 6\n"), layout="label xyxy")


def test_mot_classes_flags_and_frames():
    put("gt/gt.txt", "1,-1,10,10,20,40,1,1,1.0\n1,-1,100,100,60,30,0,2,1.0\n")
    put("gt/labels.txt", "person\ncar\n")
    table = read_boxes("gt/gt.txt")
    assert (table.label_name.tolist(), table.ignore.tolist(), table.score) == (
        ["person", "car"],
        [False, True],
        None,
    )


@pytest.mark.parametrize("separator", ",\t;")
@pytest.mark.parametrize(
    "notes",
    [
        ['"blurry', "", ""],
        ['"one', "", '"two'],
        ['"a', 'b"', ""],
        ["", "", '"last'],
        ['5" nail', "x" * 3_000_000, '"two\nlines"'],
    ],
)
def test_quotes_and_long_cells_lose_no_row(separator, notes):
    rows = [
        ["image", "x1", "y1", "x2", "y2", "note"],
        *([f"{k}.jpg", "1", "2", "4", "6", note] for k, note in enumerate(notes)),
    ]
    text = "\n".join(map(separator.join, rows))
    assert read_boxes(put("a.csv", text)).image.tolist() == ["0.jpg", "1.jpg", "2.jpg"]
    for bad, cause in (("3.jpg,1,2,4,x,", "y2 is 'x'"), ("3.jpg,1,2", "it has 3 columns")):
        with pytest.raises(BadFileError, match=f"line {text.count(chr(10)) + 2}: {cause}"):
            read_boxes(put("a.csv", text + "\n" + bad.replace(",", separator)))


def test_a_quoted_comma_reads_without_a_header_too():
    assert read_boxes(put("a.csv", '"a,b.jpg",1,2,4,6\n'), layout="image xyxy").image.tolist() == [
        "a,b.jpg"
    ]


@pytest.mark.parametrize(
    ("row", "options", "x1"),
    [
        ("1.200;40;1.300;90", {}, None),
        ("1,200;40;1,300;90", {}, None),
        ("1.200;40;1.300;90", {"decimal": ","}, 1200),
        ("1.200;40;1.300;90", {"decimal": "."}, 1.2),
        ("1.200,5;40;1.300;90", {}, 1200.5),
        ("1,200.5;40;1,300;90", {}, 1200.5),
        ("1 200;40;1 300;90", {}, 1200),
        ("1.200;4.000;1.300;9.000", {}, 1.2),
        ("1.200;40;1.3;90", {}, 1.2),
    ],
)
def test_decimal_marks(row, options, x1):
    path = put("a.csv", f"x1;y1;x2;y2\n{row}\n")
    if x1 is None:
        with pytest.raises(BadFileError, match=r"line 2: x1 is .*decimals or thousands"):
            read_boxes(path)
    else:
        assert read_boxes(path, **options).xyxy[0, 0] == x1


def test_lists_in_csv_cells_need_a_layout():
    lists = put(
        "a.csv", 'image_id,width,height,bbox\nq1,100,80,"[1.0, 2.0, 3.0, 4.0]"\nq2,50,50,[]\n'
    )
    strings = put("b.csv", "image_id,PredictionString\nq1,0.9 1 2 3 4 0.8 1 2 3 4\nq2,\n")
    for path, layout, boxes in ((lists, "xywh", 1), (strings, "score xywh", 2)):
        with pytest.raises(BadFileError, match="nothing says"):
            read_boxes(path)
        table = read_boxes(path, layout=layout)
        assert (table.xyxy.tolist(), table.images.size) == ([[1, 2, 4, 6]] * boxes, 2)
    assert read_boxes(lists, layout="xywh").sizes.tolist() == [[100, 80], [50, 50]]
    assert (
        boxloss.score(
            lists, put("c.csv", "image_id,xmin,ymin,xmax,ymax\nq1,1,2,4,6"), layout="xywh"
        ).summary["mean_iou"]
        == 1
    )
    with pytest.raises(BadFileError, match="line 2: PredictionString has 10 values"):
        read_boxes(strings, layout="label score xywh")


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ({"bbox": [[10, 10, 20, 20]], "area": [100]}, [10, 10, 20, 20]),
        ({"bbox": [[10, 10, 20, 20]], "area": [400]}, [10, 10, 30, 30]),
        ([{"bbox": [30, 10, 20, 20], "category": "a"}], [30, 10, 50, 30]),
        ({"bbox": [[10, 10, 20, 20]]}, None),
    ],
)
def test_hugging_face_boxes_say_their_format_or_are_asked(objects, expected):
    pyarrow.parquet.write_table(pa.table({"image_id": [7], "objects": [objects]}), "a.parquet")
    if expected is None:
        with pytest.raises(BadFileError, match="layout='xywh'"):
            read_boxes("a.parquet")
    else:
        assert read_boxes("a.parquet").xyxy.tolist() == [expected]


def test_parquet_as_arrow_reads_it(tmp_path):
    can_write_views = int(pa.__version__.split(".")[0]) >= 21
    image = pa.array(["a"], pa.string_view() if can_write_views else pa.string())
    boxes = {"x1": [1], "y1": [2], "x2": [4], "y2": [6], "image": image}
    for folder in (
        "frame=-1/id=5000000000",
        "frame=2/id=__HIVE_DEFAULT_PARTITION__",
        "_temporary/0",
    ):
        (tmp_path / "hive" / folder).mkdir(parents=True)
        pyarrow.parquet.write_table(pa.table(boxes), f"hive/{folder}/0.parquet")
    table = read_boxes("hive")
    assert (table.images.frames.tolist(), table.image.tolist(), table.own_ids) == (
        [-1, 2],
        ["a#-1", "a#2"],
        None,
    )


def test_folders_lose_no_file(tmp_path):
    for name in ("y/a.txt", "y/test.txt", "other/b.txt"):
        put(name, "0 5e-01 5e-01 2e-01 2e-01\n")
    put("y/train.txt", "images/a.jpg\n")
    (tmp_path / "y/more").symlink_to(tmp_path / "other")
    (tmp_path / "other/loop").symlink_to(tmp_path / "y")
    assert read_boxes("y").image.tolist() == ["a", "more/b", "test"]


def test_coco_as_tools_write_it():
    polygon = {
        "bbox": [],
        "segmentation": [[50, 50, 80, 50], [80, 90]],
        "attributes": {"score": 0.1, "rotation": 0.0},
    }
    boxes = [
        {
            "image_id": 2**63 + 5,
            "category_id": 1.0,
            "bbox": ["1", 2, 3, 4],
            "attributes": {"score": "0.9"},
            "extra": float("nan"),
        }
    ]
    table = read_boxes(put("a.json", {"annotations": [*boxes, boxes[0] | polygon]}))
    assert (table.xyxy.tolist(), table.score.tolist()) == (
        [[1, 2, 4, 6], [50, 50, 80, 90]],
        [0.9, 0.1],
    )
    assert (table.image[0], table.label[0]) == (str(2**63 + 5), 1)
    with pytest.raises(BadFileError, match=r"results\[1\]: bbox must be a list of 4"):
        read_boxes([RESULT, RESULT | {"bbox": []}])


@pytest.mark.parametrize("extra", [{}, {"note": '"},{"' * 40}, {"parts": [{"a": 1}] * 20}])
def test_a_long_list_of_results_is_cut_only_between_records(extra):
    results = [
        RESULT | extra | {"image_id": k, "file_name": f"{k // 7}.jpg"} for k in range(50_000)
    ]
    results[-1]["iscrowd"] = 1
    table = read_boxes(put("a.json", results))
    assert table.image.tolist() == [own["file_name"] for own in results]
    assert np.flatnonzero(table.crowd).tolist() == [49_999]
    with pytest.raises(BadFileError, match="line 1, column"):
        read_boxes(
            put("a.json", json.dumps(results).replace('"image_id": 40000,', '"image_id" 40000,'))
        )


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "cx,cy,w,h,angle\n5,5,4,2,30\n"),
        ("a.json", [RESULT | {"angle": 30}]),
        ("a.json", [RESULT | {"bbox": [1, 2, 3, 4, 30]}]),
        ("a.json", [RESULT | {"rbox": [1, 2, 3, 4, 0.3]}]),
    ],
)
def test_rotation_is_never_dropped(name, content):
    with pytest.raises(BadFileError, match="rotated boxes"):
        read_boxes(put(name, content))


@pytest.mark.parametrize(
    "writer", [samples.csv, samples.voc, samples.coco, samples.kitti, samples.labelme]
)
@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_another_encoding_is_refused_until_it_is_stated(tmp_path, writer, encoding):
    path = samples.write(writer, tmp_path / "source", PRED)
    for file in (tmp_path / "source").iterdir():
        declared = f'<?xml version="1.0" encoding="{encoding}"?>' * (file.suffix == ".xml")
        file.write_bytes(
            (
                declared
                + file.read_text()
                .replace('"cat"', '"狗"')
                .replace(">cat<", ">狗<")
                .replace("cat,", "狗,")
                .replace("cat ", "狗 ")
            ).encode(encoding)
        )
    if (writer, encoding) != (samples.voc, "utf-16"):  # which is part of XML
        with pytest.raises(BadFileError, match="encoding="):
            read_boxes(path)
    assert read_boxes(path, encoding=encoding).label_name[0] == "狗"


def test_a_flag_is_checked_alike_in_every_format():
    edges = "<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox>"
    voc = f"<annotation><object><name>a</name><difficult>2</difficult>{edges}</object></annotation>"
    for path in (put("a.xml", voc), put("a.csv", "x1,y1,x2,y2,difficult\n1,1,2,2,2\n")):
        with pytest.raises(BadFileError, match="difficult is '2', not 0 or 1"):
            read_boxes(path)


def test_ids_that_mix_text_and_numbers_and_a_bare_word():
    document = {
        "images": [{"id": 1}, {"id": "x2"}],
        "categories": [{"id": "x2", "name": "a"}, {"id": 3, "name": "b"}],
        "annotations": [RESULT | {"category_id": 3}],
    }
    table = read_boxes(put("mixed.json", document))
    assert (table.label_name.tolist(), table.images.size) == (["b"], 2)
    with pytest.raises(BadFileError, match=r"bare\.json.*line 1"):
        read_boxes(put("bare.json", json.dumps(document).replace('"x2"', "1;2")))


def test_two_keys_of_one_name_are_refused_with_the_file():
    record = {"x1": 0, "y1": 0, "x2": 1, "y2": 1, "score": 1, "Score": 1}
    with pytest.raises(BadFileError, match=r"flat\.json: more than one"):
        read_boxes(put("flat.json", [record]))


@pytest.mark.parametrize("bracket", "]}")
def test_a_stray_bracket_in_a_box_is_refused_with_the_file(bracket):
    text = json.dumps([RESULT] * 3)
    start = text.index("bbox", len(text) // 3)
    for at in range(start, text.index("]", start) - 4):
        with pytest.raises(BadFileError, match=r"stray\.json"):
            read_boxes(put("stray.json", text[:at] + bracket + text[at + 4 :]))


def test_other_json_is_tried_as_coco_only_once(monkeypatch):
    parses = Mock(wraps=coco.parse_file)
    monkeypatch.setattr(coco, "parse_file", parses)
    table = read_boxes(put("flat.json", [{"x1": 0, "y1": 0, "x2": 1, "y2": 1}]))
    assert (table.count, parses.call_count) == (1, 1)
