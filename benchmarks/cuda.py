"""On a GPU: time boxloss.torch beside PyTorch, then check and time the ONNX graphs.

Run `python -m benchmarks.cuda` from the repository root.
"""

import sys
from functools import partial

import torch
import torchvision.ops

import boxloss.torch
from boxloss.onnx import CudaUnavailableError, Scorer, build_loss, build_metric
from tests.graph_cases import GRAPH_CASES

from . import rivals, training
from .harness import COMPARISON, Peer, compare, duration, race, table
from .scenes import image_boxes, jittered

MATRICES = {
    "iou": "box_iou",
    "giou": "generalized_box_iou",
    "diou": "distance_box_iou",
    "ciou": "complete_box_iou",
}


def wrong_graphs(device):
    for name, case in GRAPH_CASES.items():
        try:
            for budget in (None, 30_000):
                case.check(Scorer(case.build(), device, memory_budget=budget).run(**case.inputs))
        except AssertionError as error:
            yield f"{name}: {error}"


def timings(device):
    """Inputs and outputs stay on the device on both sides."""

    def finished(function, *inputs):
        result = function(*inputs)
        if device == "cuda":
            torch.cuda.synchronize()
        return result

    def on_host(result):
        return torch.from_dlpack(result).cpu().numpy()

    target = image_boxes(4_000_000, 3)
    matrix, pairs = (
        [torch.from_numpy(boxes).to(device) for boxes in inputs]
        for inputs in (
            (image_boxes(5000, 1), image_boxes(5000, 2)),
            (jittered(target, 4, 0.3), target),
        )
    )
    cases = [
        (f"{name} 5000 x 5000", build_metric(name), peer, matrix) for name, peer in MATRICES.items()
    ]
    cases += [
        (f"{name} loss, 4M pairs", build_loss(name), f"{MATRICES[name]}_loss", pairs)
        for name in list(MATRICES)[1:]
    ]
    for case, model, peer, inputs in cases:
        feeds = dict(zip((value.name for value in model.graph.input), inputs, strict=True))
        run = partial(Scorer(model, device).run, **feeds)
        peers = {
            "torchvision": Peer(partial(finished, getattr(torchvision.ops, peer), *inputs), on_host)
        }
        formula = rivals.FORMULAS[case.split()[0]]
        torch.compiler.reset()
        fused = rivals.compiled(
            (lambda a, b, f=formula: f(a[:, None], b))
            if inputs is matrix
            else (lambda a, b, f=formula: 1 - f(a, b))
        )
        peers["PyTorch, compiled"] = Peer(partial(finished, fused, *inputs), on_host)
        yield compare(
            case,
            lambda run=run: run().popitem()[1],
            peers,
            agree=lambda ours, theirs: abs(on_host(ours) - theirs).max() < 1e-4,
        )


def against_filling(device, count=20_000):
    """A matrix cannot be made faster than its memory can be written."""
    boxes = [torch.from_numpy(image_boxes(count, seed)).to(device) for seed in (1, 2)]

    def finished(call):
        return lambda: call()[-1, -1].item()

    ours, filling = race(
        {
            "ours": finished(lambda: boxloss.torch.pairwise(*boxes)),
            "filling": finished(lambda: torch.ones(count, count, device=device)),
        }
    ).values()
    return f"IoU {count:,} x {count:,}: {duration(ours)}, {ours / filling:.2f} times filling it\n"


def main():
    if not torch.cuda.is_available():
        return "PyTorch finds no GPU"
    print(f"On {torch.cuda.get_device_name()}:\n")
    table(training.HEADER, training.rows("cuda", (1000, 100_000, 4_000_000)))
    print(against_filling("cuda"))
    try:
        wrong = list(wrong_graphs("cuda"))
    except CudaUnavailableError as error:
        return str(error)
    print(
        *wrong,
        f"{len(GRAPH_CASES) - len(wrong)} of {len(GRAPH_CASES)} graphs agree with the CPU engine",
        sep="\n",
    )
    table(COMPARISON, timings("cuda"))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
