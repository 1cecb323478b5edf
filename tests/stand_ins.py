"""Small ONNX models with the heads of real detectors."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from . import oracle

HEADS = ("yolo", "yolov5", "end2end", "detr", "detr_sigmoid", "torchvision")
SIDE = 64  # of the input


def head_outputs(layout, corners, scores, labels, classes=3):
    """For boxes of shape (B, N, 4) in pixels of the input, each with one class."""
    centred = oracle.stored_as("cxcywh", corners.reshape(-1, 4)).reshape(corners.shape)
    by_class, column = np.eye(classes)[labels] * scores[..., None], scores[..., None]
    with np.errstate(divide="ignore"):
        logits = {
            "detr": np.log(np.concatenate([by_class, 1 - column], -1)).clip(-30),
            "detr_sigmoid": np.log(by_class / (1 - by_class)).clip(-30),
        }
    match layout:
        case "yolo":
            outputs = {"output0": np.concatenate([centred, by_class], -1).swapaxes(1, 2)}
        case "yolov5":
            outputs = {"output0": np.concatenate([centred, column**0.5, by_class**0.5], -1)}
        case "end2end":
            outputs = {"output0": np.concatenate([corners, column, labels[..., None]], -1)}
        case "torchvision":
            return {
                "boxes": np.float32(corners[0]),
                "scores": np.float32(scores[0]),
                "labels": labels[0],
            }
        case _:
            outputs = {"logits": logits[layout], "pred_boxes": centred / SIDE}
    return {name: np.ascontiguousarray(own, np.float32) for name, own in outputs.items()}


def _declared(name, dtype, shape):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
    )


def _model(nodes, inputs, outputs, stored=(), opset=18, **metadata):
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in stored]
    graph = helper.make_graph(nodes, "stand-in", inputs, outputs, stored)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
    helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    return model


def with_shapes(shapes, **metadata):
    """Only good for looking at."""
    outputs = [
        _declared(name, np.int64 if name == "labels" else np.float32, shape)
        for name, shape in shapes.items()
    ]
    return _model([], [], outputs, **metadata)


def constant(outputs, input_shape=None, **options):
    """It gives these outputs, whatever the pictures."""
    nodes = [helper.make_node("Identity", [f"stored {name}"], [name]) for name in outputs]
    declared = [_declared(name, own.dtype, own.shape) for name, own in outputs.items()]
    inputs = [_declared("images", np.float32, input_shape)] if input_shape else []
    return _model(
        nodes, inputs, declared, [(f"stored {k}", v) for k, v in outputs.items()], **options
    )


def passing_on(outputs, opset):
    """It gives its inputs as such outputs, so that no runtime can fold them into constants."""
    nodes = [helper.make_node("Identity", [f"given {name}"], [name]) for name in outputs]
    inputs = [_declared(f"given {name}", own.dtype, own.shape) for name, own in outputs.items()]
    declared = [_declared(name, own.dtype, own.shape) for name, own in outputs.items()]
    return _model(nodes, inputs, declared, opset=opset)


def red_finder(batch="batch", **metadata):
    """An end-to-end head that boxes the red pixels of its input, with score 0 if there are none."""
    nodes = []

    def op(kind, *inputs, **attributes):
        nodes.append(helper.make_node(kind, inputs, [f"t{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    red, green = (op("Gather", "images", name, axis=1) for name in ("zero", "one"))
    mask = op("Cast", op("Greater", op("Sub", red, green), "half"), to=TensorProto.FLOAT)
    lines = [op("ReduceMax", mask, axes=[axis], keepdims=0) for axis in (1, 2)]
    low, high = (
        [op("ArgMax", line, axis=1, select_last_index=last) for line in lines] for last in (0, 1)
    )
    corners = op("Concat", *low, *(op("Add", x, "one") for x in high), axis=1)
    score = op("Mul", op("ReduceMax", lines[0], axes=[1]), "half")
    row = op(
        "Concat", op("Cast", corners, to=TensorProto.FLOAT), score, op("Sub", score, score), axis=1
    )
    op("Unsqueeze", row, "axis")
    nodes[-1].output[0] = "output0"
    return _model(
        nodes,
        [_declared("images", np.float32, [batch, 3, SIDE, SIDE])],
        [_declared("output0", np.float32, [batch, 1, 6])],
        [("zero", 0), ("one", 1), ("half", np.float32(0.5)), ("axis", [1])],
        opset=17,
        **{"end2end": True, "names": {0: "red"}} | metadata,
    )
