"""`read_boxes`, on small files of our own and on real ones."""

import json
import tarfile

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss

from . import sample_files as samples
from .helpers import needs_memory_cap, run_python
from .sample_files import PRED, SIZE, TRUTH

CLEAN = samples.csv_text(PRED)
SEMICOLONS = samples.csv_text(PRED, ";")


def read(tmp_path, name, content, **options):
    path = tmp_path / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return boxloss.read_boxes(path, **options)


@pytest.mark.parametrize("writer", samples.WRITERS)
def test_every_format_gives_the_same_boxes_and_score(writer, tmp_path):
    table = boxloss.read_boxes(samples.write(writer, tmp_path / "truth", TRUTH))
    assert_allclose(
        table["xyxy"] * (SIZE * 2 if table.normalized else 1), [row[2:] for row in TRUTH]
    )
    assert table.label_name.tolist() == ["cat", "dog", "dog"]
    assert table.score is None
    pred = samples.write(samples.coco, tmp_path / "pred", PRED)
    summary = boxloss.score(table, pred, min_score=0).summary
    assert [summary[key] for key in ("matched", "missed", "false_positives", "images")] == [
        2,
        1,
        2,
        3,
    ]
    assert summary["mean_iou"] == pytest.approx(0.875)


def test_the_files_own_ids_are_kept(tmp_path):
    table = boxloss.read_boxes(samples.coco(tmp_path, TRUTH))
    assert table.image.tolist() == [2**40, 2**40, 2**40 - 1]
    assert (table.label.tolist(), table.id.tolist()) == ([9, 8, 8], [100, 101, 102])


@pytest.mark.parametrize(
    "text",
    [
        SEMICOLONS,
        SEMICOLONS.replace(".5", ",5").replace("0.", "0,"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", "\n\n  \n,,,,,,\n"),
        "sep=;\n" + SEMICOLONS,
        "\ufeffMy boxes, v2\r\n\r\n"
        + SEMICOLONS.replace(";".join(samples.HEADER), ";".join(samples.HEADER).upper()).replace(
            "\n", "\r\n\r\n"
        ),
    ],
)
def test_csv_as_people_save_it(text, tmp_path):
    clean, messy = read(tmp_path, "clean.csv", CLEAN), read(tmp_path, "MESSY.CSV", text)
    for name in clean:
        assert_array_equal(messy[name], clean[name])


def test_yolo_confidences(tmp_path):
    assert boxloss.read_boxes(samples.yolo(tmp_path, PRED)).score.tolist() == [0.9, 0.8, 0.7, 0.6]


def test_mot(tmp_path):
    truth = read(tmp_path, "gt.txt", "1,4,10,20,30,40,1,1,0.5\n2,4,-5,20,30,40,0,7,1\n")
    assert (truth.xyxy[1].tolist(), truth.ignore.tolist(), truth.score) == (
        [-5, 20, 25, 60],
        [False, True],
        None,
    )
    found = read(tmp_path, "det.txt", "1,-1,10,20,30,40,0.9,-1,-1,-1\n")
    assert (found.image.tolist(), found.score.tolist()) == ([1], [0.9])


def test_bare_numbers_need_a_layout(tmp_path):
    np.save(tmp_path / "bare.npy", [[1, 2, 3, 4]])
    (tmp_path / "bare.txt").write_text("1 2 3 4\n")
    for path in tmp_path.iterdir():
        with pytest.raises(boxloss.BadFileError, match="layout option"):
            boxloss.read_boxes(path)
        assert boxloss.read_boxes(path, layout="xywh").xyxy.tolist() == [[1, 2, 4, 6]]


BOX = {"image_id": 1, "category_id": 1, "bbox": [0, 0, 1, 1], "score": 1}
BOMB = "".join(f'<!ENTITY e{k + 1} "{f"&e{k};" * 10}">' for k in range(9))
BAD_FILES = [
    ("a.csv", CLEAN.replace("\n", "\n\n").replace("79", "7g"), "line 9: ymax is '7g'"),
    ("a.csv", CLEAN.replace("79", ""), "line 5: ymax is missing"),
    ("a.csv", CLEAN.replace("79", "nan"), "line 5: .*not finite"),
    ("a.csv", CLEAN[:-12], "line 5: it has 4 columns"),
    ("a.csv", 'x1,y1,x2,y2\n0,0,"1,234",5\n', "decimals or thousands"),
    ("a.csv", CLEAN.encode("utf-16"), "UTF-8"),
    ("a.csv", "a,b,c,d\n", "neither a header"),
    ("a.json", json.dumps([BOX] * 3, indent=1)[:-20], r"line \d+.*truncated"),
    (
        "a.json",
        json.dumps([BOX] * 3000 + [BOX | {"bbox": [1, 2]}]),
        r"results\[3000\]: bbox must be",
    ),
    ("a.json", json.dumps([BOX, BOX | {"score": None}]), r"results\[1\]: score is missing"),
    ("a.json", '{"info": ' + "[" * 100_000, "nested too deeply"),
    ("a.json", "{}", "not COCO"),
    ("a.xml", "<annotation><object>", "line 1"),
    (
        "a.xml",
        "<annotation><object><name>a</name></object></annotation>",
        "object 1: xmin is missing",
    ),
    (
        "a.xml",
        f'<!DOCTYPE a [<!ENTITY e0 "boom">{BOMB}]><annotation>&e9;</annotation>',
        "amplification",
    ),
    (
        "a.xml",
        '<!DOCTYPE a [<!ENTITY e SYSTEM "a.xml">]><annotation>&e;</annotation>',
        "undefined entity",
    ),
    ("a.parquet", "PAR1", "damaged"),
    ("a.npz", "PK\3\4", "damaged"),
    ("a.docx", "", "expected a folder"),
]


@pytest.mark.parametrize(("name", "content", "message"), BAD_FILES, ids=range(len(BAD_FILES)))
def test_errors_give_file_place_and_cause(name, content, message, tmp_path):
    with pytest.raises(boxloss.BadFileError, match=rf"{name}.*{message}"):
        read(tmp_path, name, content)


@needs_memory_cap
def test_files_too_large_for_memory_are_refused_unread(tmp_path):
    script = f"""
        import boxloss
        from tests.helpers import cap_memory
        read = boxloss.read_boxes
        cap_memory(300e6)
        for suffix in ("json", "xml", "csv", "npy"):
            with open(path := "{tmp_path}/huge." + suffix, "wb") as file:
                file.truncate(10**9)
            try:
                read(path)
            except MemoryError as error:
                print("would take" in str(error))
    """
    assert run_python(script).split() == ["True"] * 4


@pytest.mark.parametrize(
    "path",
    [
        "coco_format_v2/instances_v2.json",
        "cvat_format",
        "imagenet_format",
        "openimages_format/all_bounding_boxes.csv",
        "pascalvoc_format",
        "yolo_format",
    ],
)
def test_real_formats_hold_the_same_273_boxes(data, path):
    folder = data / "formats/gts"
    summary = boxloss.compare(
        folder / "coco_format_v1/instances_default.json", folder / path, iou=0.999
    ).summary
    assert (summary["matched"], summary["matched_share"], summary["images"]) == (273, 1, 100)


@pytest.mark.parametrize(
    ("path", "layout"),
    [("abs_xywh", "xywh"), ("abs_xyx2y2", "xyxy"), ("rel_xywh", "cxcywh normalized")],
)
def test_real_detections_in_each_layout(data, path, layout):
    folder = data / "formats"
    with pytest.raises(boxloss.BadFileError, match="layout"):
        boxloss.read_boxes(folder / "dets" / path)
    table = boxloss.read_boxes(
        folder / "dets" / path, layout=f"label score {layout}", names=folder / "voc.names"
    )
    summary = boxloss.compare(folder / "dets/coco_format/coco_dets.json", table, iou=0.99).summary
    assert (summary["matched"], summary["matched_share"]) == (452, 1)


def test_real_oddities(data, tmp_path):
    lvis = boxloss.read_boxes(data / "coco/lvis_val_100.json")
    assert (lvis.images.size, len(set(lvis.image)), lvis.crowd.any()) == (100, 93, False)
    crowns = boxloss.read_boxes(data / "trees/SJER_utm_lidar_crowns.csv")
    assert_allclose(crowns.xyxy, np.load(data / "arrays/trees_utm_lidar.npz")["xyxy"], rtol=1e-15)
    assert (
        boxloss.compare(data / "trees/OSBS_029.csv", data / "trees/OSBS_029.xml", iou=1).summary[
            "matched_share"
        ]
        == 1
    )
    assert boxloss.read_boxes(data / "mot/TUD-Campus_gt.txt").count == 359

    with tarfile.open(data / "voc2007/annotations_xml.tar.gz") as archive:
        archive.extractall(tmp_path, filter="data")
    voc = boxloss.read_boxes(tmp_path)
    assert (voc.images.size, voc.count) == (9963, 30_638)
    summary = boxloss.compare(data / "arrays/voc07test_gt.npz", voc, iou=1).summary
    assert (summary["matched"], summary["lost"]) == (14_976, 0)


@pytest.mark.parametrize(
    ("text", "layout", "images", "labels"),
    [
        ("photo,x1,y1,x2,y2\na.jpg,1,2,4,6\n", None, ["a.jpg"], [""]),
        ("file,frame,x1,y1,x2,y2\nv.mp4,3,1,2,4,6\n", None, ["v.mp4#3"], [""]),
        ("3, -1, 1, 2, 3, 4, 0.5, -1, -1, -1\n", None, [3], [""]),
        ("video,frame,x1,y1,x2,y2\n7,3,1,2,4,6\n", None, ["7#3"], [""]),
        ("filename,class,name,x1,y1,x2,y2\n2,0,cat,1,2,4,6\n", None, ["2"], ["cat"]),
        (
            "image_id,filename,class_id,class,x,y,w,h\nu,a.jpg,n1,cat,1,2,3,4\n",
            None,
            ["a.jpg"],
            ["cat"],
        ),
        ("image_id,width,height,x,y,box_w,box_h\n5,640,480,1,2,3,4\n", None, [5], [""]),
        ("x,y,width,height,class,detection_id\n2.5,4,3,4,cat,u\n", None, [""], ["cat"]),
        (
            "image,label,x1,y1,x2,y2\nb.jpg,,,,,\na.jpg,cat,1,2,4,6\n",
            None,
            ["b.jpg", "a.jpg"],
            ["cat"],
        ),
        (
            "a b.jpg,1,2,4,6,big red bus\nc,,,,,\n",
            "image xyxy label",
            ["a b.jpg", "c"],
            ["big red bus"],
        ),
    ],
)
def test_other_tools_columns(text, layout, images, labels, tmp_path):
    table = read(tmp_path, "a.csv", text, layout=layout)
    assert table.xyxy.tolist() == [[1, 2, 4, 6]]
    assert (table.images.titles.tolist(), table.label_name.tolist()) == (images, labels)


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("0 100 100 200 100 200 200 100 200\n", None, "layout option"),
        ("0 .5 .5 .2 .2 7\n", None, "layout option"),
        ("0 nan nan nan nan\n0 1 2 3 4\n", "label xyxy", "line 1"),
        ("", None, "empty"),
    ],
)
def test_nothing_is_guessed_or_dropped(text, layout, message, tmp_path):
    with pytest.raises(boxloss.BadFileError, match=message):
        read(tmp_path, "a.txt", text, layout=layout)


def test_a_coco_crowd_flag_in_any_spelling(tmp_path):
    flags = [0, 1, 0.0, 1.0, False, True, "0", "1", None]
    box = {"image_id": 1, "category_id": 1, "bbox": [1, 2, 3, 4]}
    (tmp_path / "a.json").write_text(json.dumps([box | {"iscrowd": flag} for flag in flags]))
    assert boxloss.read_boxes(tmp_path / "a.json").crowd.tolist() == [False, True] * 4 + [False]
    for flag in (2, -1, 0.5):
        (tmp_path / "a.json").write_text(json.dumps([box | {"iscrowd": flag}]))
        with pytest.raises(boxloss.BadFileError, match=rf"results\[0\]: iscrowd is {flag},"):
            boxloss.read_boxes(tmp_path / "a.json")
