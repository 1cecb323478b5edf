"""Exercise onnxruntime's real CUDA provider on a machine with no GPU.

Against stub CUDA libraries no kernel runs, so this proves placement and plumbing, never values.

    cuda_without_gpu.py missing      without the stubs: "cuda" must raise, "auto" must say why
    cuda_without_gpu.py save FOLDER  write every kind of graph, for the placement check
    cuda_without_gpu.py stubs        with the stubs: sessions, binding and chunks
"""

import ctypes
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort

sys.path.insert(0, str(Path(__file__).parents[1]))
from boxloss.onnx import CudaUnavailableError, Scorer, attach_loss, build_loss, build_metric
from tests.graph_cases import GRAPH_CASES, detector
from tests.helpers import random_boxes
from tests.stand_ins import HEADS, head_outputs, passing_on

HOST_TO_DEVICE, DEVICE_TO_HOST = "MEMCPY kind=1", "MEMCPY kind=2"


def missing():
    scorer = Scorer(build_loss("ciou"))
    if scorer.device == "cuda":
        return print("CUDA works here, so there is no failure to see")
    try:
        Scorer(build_loss("ciou"), "cuda")
    except CudaUnavailableError as error:
        assert str(error) == scorer.why_not_cuda
        return print("as it should:", error)
    raise AssertionError("a CUDA scorer opened without CUDA")


def with_whole_loss(layout, opset):
    corners = random_boxes(40, 0, np.float32)[None]
    outputs = head_outputs(layout, corners, np.full((1, 40), 0.5), np.zeros((1, 40), np.int64))
    has_class_scores = layout not in ("end2end", "torchvision")
    return attach_loss(
        passing_on(outputs, opset),
        "ciou",
        layout=layout,
        class_aware=True,
        class_loss="focal" if has_class_scores else None,
    )


def save(folder):
    models = {name: case.build() for name, case in GRAPH_CASES.items()}
    for opset in (13, 17, 18, 20):
        models[f"attached-{opset}"] = attach_loss(detector(opset), "ciou", reduction="mean")
        yolo = detector(opset, ("batch", 84, "n"), np.float16)
        models[f"yolo-{opset}"] = attach_loss(
            yolo, "focal_eiou", layout="yolo", min_score=0.3, reduction="normalized"
        )
        for layout in HEADS:
            models[f"{layout}-head-{opset}"] = with_whole_loss(layout, opset)
    for fmt in ("cxcywh_deg", "quad"):
        models[f"iou-{fmt}"] = build_metric("iou", fmt=fmt)
        models[f"iou-loss-{fmt}"] = build_loss("iou", fmt=fmt, grad=True)
    for loss in ("gwd", "kld"):
        models[f"{loss}-rotated"] = build_loss(loss, fmt="cxcywh_rad", grad=True)
    for name, model in models.items():
        onnx.save(model, Path(folder, f"{name}.onnx"))


def logged(call):
    """What `call` returns, and the lines that the stubs print meanwhile."""
    sys.stdout.flush()
    with tempfile.TemporaryFile("w+") as log:
        terminal, os.environ["MOCK_LOG"] = os.dup(1), "1"
        os.dup2(log.fileno(), 1)
        try:
            result = call()
            ctypes.CDLL(None).fflush(None)
        finally:
            del os.environ["MOCK_LOG"]
            os.dup2(terminal, 1)
        log.seek(0)
        return result, log.read().splitlines()


def count(lines, start):
    return sum(line.startswith(start) for line in lines)


class OtherLibrary:
    """A device tensor that offers nothing but DLPack."""

    def __init__(self, array):
        value = ort.OrtValue.ortvalue_from_numpy(array, "cuda", 0)
        self.__dlpack__, self.__dlpack_device__ = value.__dlpack__, value.__dlpack_device__


def stubs():
    for name, case in GRAPH_CASES.items():
        scorer = Scorer(case.build(), "cuda", memory_budget=60_000)
        assert scorer.device == "cuda"
        shapes = {key: value.shape for key, value in case.expected().items()}
        assert {k: v.shape for k, v in scorer.run(**case.inputs).items()} == shapes, name
        outputs = scorer.run(
            **{key: OtherLibrary(np.ascontiguousarray(x)) for key, x in case.inputs.items()}
        )
        for key, shape in shapes.items():
            assert not shape or (outputs[key].device_name(), tuple(outputs[key].shape())) == (
                "cuda",
                shape,
            )

    boxes = random_boxes(1000, 0, np.float32)
    on_device = {"boxes1": OtherLibrary(boxes), "boxes2": OtherLibrary(boxes[:700])}
    whole, cut = (
        Scorer(build_metric("ciou", mode="best_match"), memory_budget=b) for b in (None, 10**7)
    )
    _, one = logged(lambda: whole.run(**on_device))
    _, many = logged(lambda: cut.run(**on_device))
    assert count(many, "LAUNCH") > 5 * count(one, "LAUNCH") > 0
    assert count(one + many, HOST_TO_DEVICE) == count(one + many, DEVICE_TO_HOST) == 0
    _, from_host = logged(lambda: cut.run(boxes1=boxes, boxes2=boxes[:700]))
    assert from_host.count(f"{HOST_TO_DEVICE} bytes={boxes[:700].nbytes}") == 1

    # Past 2^31 elements, whatever the budget. The stubs' device memory is never touched.
    large = OtherLibrary(random_boxes(50_000, 0, np.float32))
    scorer = Scorer(build_metric("iou"), "cuda", memory_budget=2**60)
    _, small = logged(lambda: scorer.run(**on_device))
    outputs, lines = logged(lambda: scorer.run(boxes1=large, boxes2=large))
    assert outputs["values"].shape() == [50_000, 50_000]
    assert count(lines, "LAUNCH") >= 2 * count(small, "LAUNCH")

    inputs = {"raw": boxes[None], "targets": boxes[None, :9], "target_mask": np.ones((1, 9), bool)}
    inputs = {key: OtherLibrary(value) for key, value in inputs.items()}
    scorer = Scorer(attach_loss(detector()), "cuda")
    outputs, lines = logged(lambda: scorer.run(**inputs))
    assert outputs["loss"].device_name() == "cuda"
    # The matching loop reads one flag a round, whether to go on. No data may come back.
    assert {line for line in lines if line.startswith(DEVICE_TO_HOST)} == {
        f"{DEVICE_TO_HOST} bytes=1"
    }
    print(f"{len(GRAPH_CASES)} graphs went through CUDA sessions on stub libraries (no values)")


if __name__ == "__main__":
    {"missing": missing, "save": save, "stubs": stubs}[sys.argv[1]](*sys.argv[2:])
