"""The commands that write or run ONNX models."""

import json
from argparse import Namespace
from typing import Any

from .._files.table import BoxTable
from .._files.writing import check_output, replacing
from .._wording import visible
from .options import DETECTING
from .terminal import progress_bar

_LARGEST_FILE = 2**31


def run_model(options: Namespace, file: str, beside: BoxTable | None) -> BoxTable:
    from .._detectors.sources import predictions

    settings = {name: getattr(options, name, None) for name in (*DETECTING, "device")}
    for name in ("layout", "names"):
        settings[name] = getattr(options, f"{file}_{name}", None)
    settings["names"] = settings["names"] or options.names
    settings["layout"] = settings["layout"] or options.head
    if options.command == "predict":
        settings |= {name: getattr(options, name) for name in ("min_score", "max_detections")}
    given = {name: value for name, value in settings.items() if value is not None}
    with progress_bar(f"Running {getattr(options, file)}") as progress:
        return predictions(getattr(options, file), options.images, beside, progress, **given)


def save_model(model: Any, options: Namespace) -> int:
    if model.ByteSize() >= _LARGEST_FILE:
        raise ValueError("the model is over 2 GB: save attach_loss's result with external data")
    with replacing(options.output) as draft:
        draft.write_bytes(model.SerializeToString())
    inputs, outputs = ([own.name for own in x] for x in (model.graph.input, model.graph.output))
    if options.json:
        print(json.dumps({"inputs": inputs, "outputs": outputs, "nodes": len(model.graph.node)}))
    else:
        print(visible(f"Wrote {options.output}: {', '.join(inputs)} -> {', '.join(outputs)}"))
    return 0


def attach_to_model(options: Namespace, loss: Any) -> int:
    from ..onnx import attach_loss

    check_output(options.output, (".onnx",), [options.model])
    names = ("classes", "class_loss", "class_aware", "min_score", "miss_loss", "iou", "reduction")
    given = {name: getattr(options, name) for name in (*names, "fmt", "target_fmt", "invalid")}
    model = attach_loss(
        options.model, loss, layout=options.head, output=options.boxes_output, **given
    )
    return save_model(model, options)
