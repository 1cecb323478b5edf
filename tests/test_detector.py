"""`Detector`, and models as the inputs of commands."""

import json
import tracemalloc

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from PIL import Image

import boxloss
from boxloss._cli.main import main
from boxloss.onnx import Detector, Scorer

from .stand_ins import HEADS, SIDE, constant, head_outputs, red_finder

pytest.importorskip("onnxruntime")
BOXES = {"wide.png": [32, 8, 96, 40], "tall.png": [8, 64, 40, 120], "turned.jpg": [16, 16, 64, 48]}


@pytest.fixture
def pictures(tmp_path):
    folder = tmp_path / "pictures"
    folder.mkdir()
    for name, box in BOXES.items():
        picture = Image.new("RGB", (64, 128) if name == "tall.png" else (128, 64))
        picture.paste((255, 0, 0), box)
        if name == "turned.jpg":
            (exif := Image.Exif())[0x0112] = 6
            picture.rotate(90, expand=True).save(
                folder / name, exif=exif, quality=100, subsampling=0
            )
        else:
            picture.convert("RGBA" if name == "tall.png" else "P").save(folder / name)
    Image.new("L", (30, 20), 200).save(folder / "grey.png")
    return folder


@pytest.mark.parametrize("resize", [None, "stretch"])
@pytest.mark.parametrize("batch", ["batch", 1, 3])
def test_boxes_come_back_in_the_pictures_own_pixels(pictures, batch, resize):
    steps = []
    table = Detector(red_finder(batch), resize=resize).predict(
        pictures, progress=lambda *at: steps.append(at)
    )
    assert dict(zip(table["image"], table.xyxy.tolist(), strict=True)) == BOXES
    assert (set(table.label_name), table.images.size, steps[-1]) == ({"red"}, 4, (4, 4))


@pytest.mark.parametrize("layout", HEADS)
def test_every_head_is_decoded(layout):
    boxes = np.array(
        [[[8.0, 8, 40, 40], [8, 8, 40, 41], [8, 8, 41, 40], [0, 0, 9, 9], [0, 0, 1, 1]]]
    )
    outputs = head_outputs(
        layout, boxes, np.array([[0.6, 0.9, 0.7, 1e-5, 1e-5]]), np.array([[0, 0, 2, 1, 1]])
    )
    detector = Detector(constant(outputs, [1, 3, SIDE, SIDE]), layout=layout, mean=0, std=1)
    table, kept = detector.predict(np.zeros((128, 128, 3), np.uint8)), [1, 2, 0]
    kept = kept[: 2 if "yolo" in layout else 3]  # NMS, within each class
    assert_allclose(table.xyxy, boxes[0, kept] * 2, atol=1e-4)
    assert_allclose(table.score, [0.9, 0.7, 0.6][: len(kept)], atol=1e-6)
    assert table["label"].tolist() == [0, 2, 0][: len(kept)]


@pytest.mark.parametrize("threads", ["1", "3"])
def test_pictures_of_a_batch_stay_apart(pictures, monkeypatch, threads):
    monkeypatch.setenv("BOXLOSS_THREADS", threads)
    monkeypatch.setattr("boxloss._detectors.decoding._BYTES_PER_THREAD", 1)
    boxes = np.tile([8.0, 8, 40, 40], (4, 50, 1))  # NMS across pictures would leave one
    scores = np.zeros((4, 50))
    scores[:, 7], scores[3, 9] = [0.5, 0, 0.7, 0.6], 0.8

    def predict():
        outputs = head_outputs("yolo", boxes, scores, np.zeros((4, 50), int))
        model = constant(outputs, [4, 3, SIDE, SIDE])
        return Detector(model, layout="yolo", resize="stretch").predict(pictures)

    table = predict()
    assert table["image"].tolist() == ["grey.png", "turned.jpg", "wide.png"]
    assert_allclose(table.score, [0.5, 0.7, 0.8], atol=1e-6)
    scores[2, 0] = np.nan
    with pytest.raises(ValueError, match=r"on turned\.jpg: .*NaN"):
        predict()


def test_an_unreadable_picture_is_named(pictures):
    (pictures / "cut.png").write_bytes((pictures / "wide.png").read_bytes()[:-40])
    with pytest.raises(boxloss.BadFileError, match=r"cut\.png: it cannot be read"):
        Detector(red_finder()).predict(pictures)


@pytest.mark.parametrize(("score", "message"), [(np.nan, "NaN"), (7, "scores run from")])
def test_a_broken_model_is_not_an_empty_one(pictures, score, message):
    outputs = head_outputs(
        "end2end", np.ones((1, 9, 4)), np.full((1, 9), score), np.zeros((1, 9), int)
    )
    with pytest.raises(ValueError, match=f"on grey.png: .*{message}"):
        Detector(constant(outputs, [1, 3, 8, 8])).predict(pictures)


def test_memory_does_not_grow_with_the_pictures(pictures):
    detector = Detector(red_finder())
    detector.predict(pictures)
    tracemalloc.start()
    detector.predict([pictures / "wide.png"] * 400)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400 * (3 * SIDE * SIDE * 4) / 5


def test_models_on_the_command_line(pictures, in_tmp_path, capsys):
    def run(line, status=0):
        assert main([*line.split(), "--json"]) == status
        printed = capsys.readouterr()
        return printed.err if status else json.loads(printed.out)

    onnx.save(red_finder(), "model.onnx")
    rows = [f"{name},red,{','.join(map(str, box))}\n" for name, box in list(BOXES.items())[:2]]
    (truth := pictures.parent / "truth.csv").write_text("image,label,x1,y1,x2,y2\n" + "".join(rows))
    summary = run("score truth.csv model.onnx --images pictures")
    assert (summary["ap"], summary["images"]) == (pytest.approx(1), 2)  # only the truth's pictures
    assert boxloss.score(truth, Detector("model.onnx"), images=pictures).summary["matched"] == 2
    assert run("compare model.onnx model.onnx --images pictures")["agreement"] == 1
    assert run("predict model.onnx pictures -o found.json")["boxes"] == 3
    assert run("score truth.csv found.json")["matched"] == 2
    assert "missed" in run("attach model.onnx -o scored.onnx --class-aware")["outputs"]
    assert "target_labels" in repr(Scorer("scored.onnx"))

    assert "--images" in run("score truth.csv model.onnx", 2)
    assert "--layout end2end" in run(
        "score truth.csv model.onnx --images pictures --layout yolo", 2
    )
    assert "input" in run("attach model.onnx -o model.onnx", 2)
    assert "not a" in run("predict truth.csv pictures -o found.json", 2)
    (pictures / "wide.png").unlink()
    assert "'wide.png'" in run("score truth.csv model.onnx --images pictures", 2)


def test_ultralytics_nms_gets_no_more_pictures_than_it_was_exported_for():
    assert Detector(red_finder(args={"nms": True}), batch_size=8)._batch_size == 1


@pytest.mark.parametrize("options", [{"min_score": 25}, {"nms_iou": 70}, {"mean": 123, "std": 58}])
def test_options_in_the_wrong_unit_are_refused(options):
    with pytest.raises(ValueError, match="from 0 to 1"):
        Detector(red_finder(), **options)
