"""`Detector` against the model's own inference, and its decoding against Ultralytics'."""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from boxloss._onnx_ops.heads import Head
from PIL import Image

from boxloss._detectors.decoding import Decoding
from boxloss.onnx import Detector

from .harness import COMPARISON, Peer, close, compare, duration, table

DETR = "facebook/detr-resnet-50"


def export_detr(path):
    from transformers import DetrForObjectDetection

    class Heads(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.detr = DetrForObjectDetection.from_pretrained(DETR)

        def forward(self, pixel_values):
            outputs = self.detr(pixel_values)
            return outputs.logits, outputs.pred_boxes

    torch.onnx.export(
        Heads().eval(),
        (torch.zeros(1, 3, 800, 1066),),
        path,
        input_names=["pixel_values"],
        output_names=["logits", "pred_boxes"],
        dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
        dynamo=False,
    )


def _whole_run(folder, count=8):
    export_detr(folder / "detr.onnx")
    rng = np.random.default_rng(0)
    for number in range(count):
        noise = Image.fromarray(rng.integers(0, 256, (120, 160, 3), np.uint8))
        noise.resize((640, 480)).save(folder / f"{number}.jpg")
    detector = Detector(folder / "detr.onnx", "cpu")
    pixels = {"pixel_values": rng.normal(size=(1, 3, 800, 1066)).astype("f")}

    def seconds(call):
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    calls = (
        lambda: detector.predict(folder),
        lambda: [detector._session.run(None, pixels) for _ in range(count)],
    )
    ours, own = np.median([list(map(seconds, calls)) for _ in range(3)], axis=0)
    case, ratio = f"DETR, {count} pictures", f"{ours / own:.2f} times as long"
    return case, duration(ours), "its inference alone", duration(own), ratio


def _yolo_head(batch=16, anchors=8400, objects=20):
    """Ten confident anchors on each object, over a background of low scores."""
    rng = np.random.default_rng(0)
    raw = np.exp(rng.normal(-12, 1.3, (batch, 84, anchors))).astype("f")
    raw[:, :2], raw[:, 2:4] = (
        rng.uniform(*own, (batch, 2, anchors)) for own in ((0, 640), (8, 200))
    )
    for image in raw:
        for rows in rng.permutation(anchors)[: 10 * objects].reshape(objects, 10):
            image[:4, rows] = image[:4, rows[:1]] + rng.normal(0, 1, (4, 10))
            image[4 + rng.integers(80), rows] = rng.uniform(0.1, 0.95, 10)
    return raw


def _decoding(min_score):
    from ultralytics.utils.nms import non_max_suppression

    raw = _yolo_head()
    decoding = Decoding(Head("yolo", ["output0"], True, "cxcywh", None), min_score, 0.7, 300)
    # It rewrites the four rows of boxes in place, so they are put back.
    theirs, boxes = torch.from_numpy(raw.copy()), torch.from_numpy(raw[:, :4].copy())

    def peer():
        theirs[:, :4] = boxes
        return non_max_suppression(theirs, min_score, 0.7, max_time_img=9)

    return compare(
        f"Decoding and NMS of (16, 84, 8400), score above {min_score}",
        lambda: list(decoding.decode({"output0": raw})),
        {"Ultralytics": Peer(peer, torch.cat)},
        agree=lambda ours, other: close(np.vstack([np.column_stack(own) for own in ours]), other),
    )


def run():
    with tempfile.TemporaryDirectory() as folder:
        return table(COMPARISON, [*map(_decoding, (0.25, 0.001)), _whole_run(Path(folder))])
