"""boxloss.torch among PyTorch's tools, its errors, and what the NumPy functions do with tensors."""

import io
import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import boxloss
from boxloss import ops

from .helpers import random_boxes
from .torch_back_ends import device, torch  # noqa: F401

bt = boxloss.torch
SHIFTED = boxloss.formula(lambda a, b, by=0.5: ops.giou(a, b) - by * abs(a.x1 - b.x1))


def inputs(count, grad=True):
    pred, target = (
        torch.tensor(random_boxes(count, seed, extent=9, size=12)).float() for seed in (1, 2)
    )
    logits = torch.linspace(-3, 3, count * 5).reshape(count, 5)
    return pred.requires_grad_(grad), target, logits.requires_grad_(grad), torch.arange(count) % 5


class Criterion(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.boxes, self.classes = bt.BoxLoss("focal_eiou", gamma=1.0), bt.FocalLoss()

    def forward(self, pred, target, logits, labels):
        return (
            self.boxes(pred, target, labels > 0)
            + self.classes(logits, labels[:, None] == torch.arange(5))
            + bt.box_loss(pred, target, "ciou").mean()
            + bt.box_loss(pred, target[0], SHIFTED, reduction="mean")
            + bt.aligned(pred, target, ops.diou).mean()
            + bt.pairwise(pred[None], target, "giou").mean()
            + bt.best_match(pred, target, mask2=labels > 0).values.mean()
            + bt.focal_loss(logits, labels, gamma=1.5, ignore_index=0, reduction="mean")
        )


def assert_same_step(function, count):
    given = inputs(count)
    steps = []
    for form in (function, Criterion()):
        loss = form(*given)
        steps.append((loss, *torch.autograd.grad(loss, given[::2])))
    torch.testing.assert_close(*steps)


def test_one_graph_serves_every_size():
    compiled = torch.compile(Criterion(), fullgraph=True, dynamic=True)
    assert_same_step(compiled, 11)
    with torch.compiler.set_stance("fail_on_recompile"):
        assert_same_step(compiled, 23)


def test_compiled_code_follows_a_change_of_formula():
    compiled = torch.compile(bt.box_loss, fullgraph=True, dynamic=True, backend="aot_eager")
    pred, target, *_ = inputs(7)
    for loss in (SHIFTED, boxloss.formula(SHIFTED, by=2), boxloss.formula("giou"), "eiou"):
        torch.testing.assert_close(compiled(pred, target, loss), bt.box_loss(pred, target, loss))


def test_a_program_exported_for_inference_loads_and_trains():
    rows = torch.export.Dim("rows", min=6)
    program = torch.export.export(Criterion(), inputs(11, False), dynamic_shapes=[{0: rows}] * 4)
    torch.export.save(program, file := io.BytesIO())
    file.seek(0)
    assert_same_step(torch.export.load(file).module(), 17)


def test_opcheck(device):  # noqa: F811
    pred, target, logits, labels = (x.detach().to(device) for x in inputs(6))
    a, b, logits = (x.requires_grad_() for x in (pred, target, logits))
    own, metric = torch.ops.boxloss, ("value|xyxy|empty|giou", [])
    softmax = "loss|xyxy|empty|focal_loss of logits", [2.0]
    kept = ("test_schema", "test_faketensor", "test_autograd_registration")
    for operator, arguments, tests in (
        (own.rowwise, (a.detach(), b.detach(), labels, *metric, "sum", True, True), None),
        (own.rowwise, (a, b, None, "loss|xyxy|empty|ciou", [], "none", True, True), None),
        (own.rowwise, (logits, labels, None, *softmax, "mean", True, False), None),
        (own.pairwise, (a, b[:4].detach(), *metric), None),
        (own.best_match, (a, b, None, labels > 1, *metric), None),
        (
            own.pairwise_gradients,
            (a, b, torch.ones(6, 6, device=device), *metric, True, True),
            kept,
        ),
    ):
        report = torch.library.opcheck(
            operator, arguments, **({"test_utils": tests} if tests else {})
        )
        assert set(report.values()) == {"SUCCESS"}


def test_nothing_reads_a_value():
    given = [x.detach().to("meta") for x in inputs(9)]
    with torch.device("meta"):
        Criterion()(given[0].requires_grad_(), *given[1:]).backward()
    assert given[0].grad.shape == (9, 4)


@pytest.mark.cuda
def test_nothing_waits_for_the_gpu_and_offsets_pass_32_bits():
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    given = [x.detach().cuda() for x in inputs(47_000)]
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.device("cuda"):
            Criterion()(given[0][:99].requires_grad_(), *(x[:99] for x in given[1:])).backward()
        last_rows = bt.pairwise(*given[:2])[-2:]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert torch.equal(last_rows.cpu(), bt.pairwise(given[0][-2:].cpu(), given[1].cpu()))


def test_every_kernel_compiles_for_two_generations_of_gpu(tmp_path):
    pytest.importorskip("triton")
    environment = {**os.environ, "TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    command = [sys.executable, "-m", "tests.compile_for_gpus"]
    report = subprocess.check_output(command, env=environment, text=True).split()
    kernels = ("rows_kernel", "softmax_kernel", "matrix_kernel", "best_match_kernel")
    assert set(report) == {f"{kernel}:sm_{arch}" for kernel in kernels for arch in (80, 90)}


def test_no_gradient_is_computed_where_none_is_wanted():
    pred, target, *_ = inputs(5)
    with torch.no_grad():
        assert not bt.box_loss(pred, target).requires_grad
    with torch.inference_mode():
        assert bt.box_loss(pred, target).shape == (5,)


def test_modules_pickle():
    pred, target, *_ = inputs(5)
    module = bt.BoxLoss(SHIFTED, by=3)
    assert pickle.loads(pickle.dumps(module))(pred, target) == module(pred, target)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a, b: bt.box_loss(a, b.numpy()), "target must be a tensor"),
        (lambda a, b: bt.box_loss(a, b[:, :3]), r"target must have shape \(..., N, 4\)"),
        (lambda a, b: bt.box_loss(a, b[:, None]), "does not broadcast"),
        (lambda a, b: bt.box_loss(a, b.to("meta")), "target is on meta"),
        (lambda a, b: bt.box_loss(a, b, "cio"), "ciou"),
        (lambda a, b: bt.box_loss(a, b, fmt="xyhw"), "xywh"),
        (lambda a, b: bt.box_loss(a, b, reduction="normalized"), "focal_eiou alone"),
        (lambda a, b: bt.box_loss(a, b, weights=a[:, 0]), r"weights.detach\(\)"),
        (lambda a, b: bt.box_loss(a, b, ops.iou), "metric or a loss"),
        (lambda a, b: bt.pairwise(a, b, "l1"), "not a metric"),
        (lambda a, b: bt.cross_entropy(a, b[:, 0]), "integer"),
        (lambda a, b: bt.binary_focal_loss(a, b, gamma=-2), "gamma must be"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call(*inputs(5)[:2])


@pytest.mark.parametrize("name", ["box_loss", "aligned", "pairwise", "top_k", "squared_error"])
def test_numpy_functions_never_cut_a_gradient_in_silence(name):
    pred, target = (
        torch.tensor([[0.0, 0, 1, 1]], requires_grad=True),
        torch.tensor([[0, 0, 1, 0.5]]),
    )
    function = getattr(boxloss, name)
    with pytest.raises(TypeError, match=r"boxloss\.torch"):
        function(pred, target)
    with torch.no_grad():
        np.testing.assert_equal(function(pred, target), function(pred.detach(), target))


def test_calls_that_cannot_mislead_take_such_tensors():
    pred, target, logits, labels = inputs(5)
    assert boxloss.box_loss(pred, target, grad=True)[1].shape == (5, 4)
    assert boxloss.cross_entropy(logits, labels, grad=True)[1].shape == (5, 5)
    assert boxloss.nms(pred, logits[:, 0])[0] == 4


def test_torch_is_imported_on_request_and_its_absence_explained():
    script = """
import sys, boxloss
boxloss.box_loss([[0, 0, 1, 1]], [[0, 0, 1, 1]])
assert "torch" not in sys.modules
sys.modules["torch"] = None
import boxloss.torch
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert run.stderr.rstrip().endswith('pip install "boxloss[torch]"')


def test_a_large_gradient_is_scaled_and_can_be_taken_twice():
    logits, labels = torch.randn(20_000, 60, requires_grad=True), torch.arange(20_000) % 60
    loss = 3 * bt.cross_entropy(logits, labels, reduction="sum")
    expected = 3 * (logits.detach().softmax(-1) - torch.eye(60)[labels])
    for _ in range(2):
        [found] = torch.autograd.grad(loss, logits, retain_graph=True)
        torch.testing.assert_close(found, expected)
        found.zero_()
