"""`boxloss merge`: files that differ in the ways that files do."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose

import boxloss
from boxloss._cli.main import main

from .helpers import put, random_boxes

pytestmark = pytest.mark.usefixtures("in_tmp_path")
HEADER = "image,label,score,x1,y1,x2,y2\n"
PETS = HEADER + "a,cat,0.8,0,0,10,10\na,dog,0.6,50,50,60,60\n"


@pytest.fixture
def merge(capsys):
    """The merged table and what was printed, or None and the refusal."""

    def run(arguments, output="out.json"):
        status = main(["merge", *arguments.split(), "-o", output])
        printed = capsys.readouterr()
        assert status in (0, 2)
        return (None, printed.err) if status else (boxloss.read_boxes(output), printed.out)

    return run


def results(first_class=1, classes=4):
    corners = random_boxes(60, 0, extent=900, size=40)
    corners[:, 2:] += 9
    boxes = boxloss.convert(corners, "xyxy", "xywh")
    return [
        {"image_id": k // 4, "category_id": k % classes + first_class, "bbox": box, "score": 0.5}
        for k, box in enumerate(boxes.tolist())
    ]


def test_two_lists_of_results_give_a_list(merge):
    found = {"image_id": 7, "category_id": 3, "bbox": [0, 0, 10, 10], "score": 0.6}
    others = [{"bbox": [0, 0, 10, 14], "score": 0.2}, {"image_id": 8, "category_id": 4}]
    put("a.json", [found]), put("b.json", [found | own for own in others])
    table, printed = merge("a.json b.json")
    assert (table.image.tolist(), table.label.tolist()) == ([7, 8], [3, 4])
    assert_allclose(
        np.column_stack([table.xyxy, table.score]), [[0, 0, 10, 11, 0.4], [0, 0, 10, 10, 0.3]]
    )
    assert "Of the 2 boxes, 1 join boxes of several files" in printed
    assert "a.json has no boxes on 1 of 2 images" in printed
    with open("out.json") as file:
        assert isinstance(json.load(file), list)
    assert merge("a.json b.json", "b.json")[0] is None


def test_tiles_with_classes_and_images_of_their_own(merge):
    rows = "a,car,1,470,10,512,40", "b,ship,1,0,0,9,9", "a,car,1,500,11,560,40"
    for number, row in enumerate(rows):
        put(f"{number}.csv", HEADER + row)
    table, _ = merge("0.csv 1.csv 2.csv --method enclose")
    found = zip(table.label_name, table.xyxy.tolist(), strict=True)
    assert dict(found) == {"car": [470, 10, 560, 40], "ship": [0, 0, 9, 9]}


def test_each_file_has_its_own_options_and_the_advice_names_them(merge):
    put("a.json", results()), put("b.json", results()), put("c.json", results(0))
    assert "pass --c-class-offset 1;" in merge("a.json b.json c.json")[1]
    assert "say which file" in merge("a.json b.json c.json --class-offset 1")[1]
    assert "was not given" in merge("a.json b.json --c-class-offset 1")[1]
    table, _ = merge("a.json b.json c.json --c-class-offset 1")
    assert (table.count, set(table.label), set(table.score)) == (60, {1, 2, 3, 4}, {0.5})

    put("a.csv", PETS), put("text/a.txt", "cat 0.4 0 0 10 10\n")
    assert "--b-layout" in merge("a.csv text")[1]
    assert main(["merge", "a.csv", "text", "--b-layout", "label score xywh", "-o", "o.csv"]) == 0
    assert_allclose(boxloss.read_boxes("o.csv").score, [0.6, 0.3])


@pytest.mark.parametrize("kind", ["class", "image"])
def test_what_only_the_second_file_has_is_renumbered_too(merge, kind):
    extra = {"image_id": 40, "category_id": 9, "bbox": [0, 0, 5, 5], "score": 0.5}
    key = {"class": "category_id", "image": "image_id"}[kind]
    put("a.json", results()), put("b.json", [r | {key: r[key] - 1} for r in [*results(), extra]])
    table, _ = merge(f"a.json b.json --{kind}-offset 1")
    assert (table.count, table.image[-1], table.label[-1]) == (61, 40, 9)


def test_boxes_with_no_class_take_the_only_one(merge):
    put("a.csv", HEADER + "a,cat,0.4,0,0,10,10\n")
    put("b.csv", "image,score,x1,y1,x2,y2\na,0.4,0,0,10,12\na,0.8,50,50,60,60\n")
    for files in ("a.csv b.csv", "b.csv a.csv"):
        table, _ = merge(files)
        assert table.label_name.tolist() == ["cat", "cat"]
        assert [0, 0, 10, 11] in table.xyxy.tolist()


@pytest.mark.parametrize(
    ("second", "options", "cause"),
    [
        ("image,score,x1,y1,x2,y2\na,0.4,0,0,10,12\n", "", "b.csv: it names no classes"),
        ("image,label,x1,y1,x2,y2\na,cat,0,0,10,12\n", "", "b.csv: it has no scores"),
        (HEADER + "a,cat,80,0,0,10,12\n", "", "b.csv: its scores reach 80"),
        (HEADER + "a,cat,-0.7,0,0,10,12\n", "", "b.csv, line 2: the score is -0.7"),
        (PETS + "a,cat,0.5,50,50,10,12\n", "", "b.csv, line 4: the box is inverted"),
        (HEADER + "a,7,0.5,0,0,10,12\n", "--class-map position", "they share no class"),
        (HEADER + "a,7,0.5,0,0,10,12\n", "--method enclose", "they share no class"),
        (PETS, "--iou 55", "--iou must be below 1"),
    ],
)
def test_what_would_make_a_fusion_worse_than_its_parts(merge, second, options, cause):
    put("a.csv", PETS), put("b.csv", second)
    table, refusal = merge(f"a.csv b.csv {options}")
    assert table is None and cause in refusal


def test_names_for_ids_that_count_from_one(merge):
    put("a.csv", PETS), put("names.txt", "cat\ndog\n")
    put("b.json", [{"image_id": "a", "category_id": 2, "bbox": [50, 50, 10, 10], "score": 0.4}])
    table, printed = merge("a.csv b.json --b-names names.txt")
    assert dict(zip(table.label_name, table.score, strict=True)) == {"dog": 0.5, "cat": 0.4}
    assert "count from 1" in printed
