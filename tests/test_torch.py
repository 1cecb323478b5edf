"""boxloss.torch on each back end: the CPU kernels, plain PyTorch, and Triton."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss import ops

from . import oracle
from .helpers import DTYPES, FORMATS, far_sized_pairs, mixed_pairs, named, random_boxes
from .test_losses import PRED, TARGET, VARIANTS
from .test_rotated import boxes_as
from .torch_back_ends import device, torch  # noqa: F401

bt = boxloss.torch
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter's NumPy
RNG = np.random.default_rng(0)


@pytest.fixture
def put(device):  # noqa: F811
    return lambda values, grad=False: torch.tensor(values, device=device, requires_grad=grad)


def host(tensor):
    return tensor.numpy(force=True)


def assert_as_autograd(ours, reference, *leaves, atol=1e-11):
    """Values, and gradients under a seed of mixed signs."""
    seed = torch.tensor(RNG.normal(size=ours.shape), device=ours.device)
    assert_allclose(host(ours), host(reference), rtol=1e-11, atol=atol)
    pairs = (torch.autograd.grad(x, leaves, seed) for x in (ours, reference))
    for own, expected in zip(*pairs, strict=True):
        assert_allclose(host(own), host(expected), rtol=1e-9, atol=atol)


def reference_loss(name, a, b, fmt="xyxy", **parameters):
    layout = "xyxy" if name in oracle.OFFSET_LOSSES else fmt
    boxes = (oracle.corners(layout, x.unbind(-1)) for x in torch.broadcast_tensors(a, b))
    return oracle.loss(name, *boxes, oracle.Autograd(torch), **parameters)


@pytest.mark.parametrize(("name", "parameters"), VARIANTS)
def test_both_gradients_against_autograd(put, name, parameters):
    a, b = put(PRED, True), put(TARGET, True)
    ours = bt.box_loss(a, b, named(name, **parameters))
    assert_as_autograd(ours, reference_loss(name, a, b, **parameters), a, b)


@pytest.mark.parametrize("fmt", [*FORMATS, "ltrb"])
def test_formats(put, fmt):
    a, b = (put(oracle.stored_as(fmt, boxes), True) for boxes in (PRED, TARGET))
    assert_as_autograd(bt.box_loss(a, b, "ciou", fmt=fmt), reference_loss("ciou", a, b, fmt), a, b)


@pytest.mark.parametrize("fmt", ["xywh", "cxcywh"])
def test_float32_sizes_far_from_the_origin(put, fmt):
    far, near = ([put(boxes, True) for boxes in pair] for pair in far_sized_pairs())
    matrix = 1 - reference_loss("eiou", near[0][:, None], near[1], fmt)
    for ours, expected in (
        (bt.box_loss(*far, "eiou", fmt=fmt), 1 - matrix.diagonal()),
        (bt.pairwise(*far, "eiou", fmt=fmt), matrix),
        (bt.best_match(*far, "eiou", fmt=fmt).values, matrix.max(1).values),
    ):
        assert ours.dtype == torch.float32
        assert_allclose(host(ours), host(expected), atol=2e-6)
        wanted = torch.autograd.grad(expected.sum(), near, retain_graph=True)
        for own, slope in zip(torch.autograd.grad(ours.sum(), far), wanted, strict=True):
            assert_allclose(host(own), host(slope), atol=1e-4)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", oracle.LOSSES)
def test_kernels_give_the_bits_of_the_cpu_engine(request, put, name, dtype):
    pred, target = mixed_pairs(dtype)
    values, gradient = boxloss.box_loss(pred, target, named(name), grad=True)
    leaf = put(pred, True)
    ours = bt.box_loss(leaf, put(target), named(name))
    ours.sum().backward()
    tolerance = 1e-5 * (request.node.callspec.params["device"] == "plain")  # PyTorch's exp and log
    assert_allclose(host(ours), values, rtol=tolerance, atol=tolerance)
    assert_allclose(host(leaf.grad), gradient, rtol=tolerance, atol=tolerance)
    if name in oracle.METRICS:
        matrix = bt.pairwise(put(pred[:40]), put(target), named(name))
        expected = boxloss.pairwise(pred[:40], target, named(name))
        assert_allclose(host(matrix), expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "normalized"])
def test_weights_and_reductions(put, reduction, weighted):
    a, b = (put(random_boxes(300, seed, extent=9, size=12), True) for seed in (1, 2))
    weights = put(RNG.random(300) * (RNG.random(300) > 0.3) if weighted else np.ones(300))
    expected = reference_loss("focal_eiou", a, b) * weights
    focus = (1 - reference_loss("iou", a, b)).detach().clamp(min=0).sqrt()
    divisors = {"sum": 1, "mean": weights.sum(), "normalized": (focus * weights).sum()}
    if reduction != "none":
        expected = expected.sum() / divisors[reduction]
    given = {"weights": weights if weighted else None, "reduction": reduction}
    assert_as_autograd(bt.box_loss(a, b, "focal_eiou", **given), expected, a, b, atol=1e-9)


@pytest.mark.parametrize("column", range(4))
@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_bad_number_gives_nan_in_its_row_alone_unless_masked(put, column, bad):
    pred = PRED.copy()
    pred[3, column] = bad
    a, b, is_bad = put(pred, True), put(TARGET), np.arange(12) == 3
    values = bt.box_loss(a, b, "iof")
    assert_array_equal(host(values.isnan()), is_bad)
    [gradient] = torch.autograd.grad(values.sum(), a, retain_graph=True)
    assert_array_equal(host(gradient.isnan().all(1)), is_bad)
    assert_array_equal(host(bt.pairwise(b, a).isnan().all(0)), is_bad)
    assert bt.best_match(b, a).values.isnan().all()
    by_weight = bt.box_loss(a, b, "iof", weights=put(~is_bad), reduction="sum")
    for masked in (by_weight, values[put(~is_bad)].sum()):
        [clean] = torch.autograd.grad(masked, a)
        assert_allclose(host(clean), np.nan_to_num(host(gradient)), atol=1e-12)


@pytest.mark.parametrize("invalid", ["empty", "reorder", None])
def test_inverted_predictions(put, invalid):
    pred = PRED.copy()
    pred[::2] = pred[::2, [2, 1, 0, 3]]
    leaf = put(pred, True)
    ours = bt.box_loss(leaf, put(TARGET), "eiou", **({"invalid": invalid} if invalid else {}))
    ours.sum().backward()
    expected = boxloss.box_loss(pred, TARGET, "eiou", grad=True, invalid=invalid or "empty")
    assert_allclose(host(ours), expected[0], atol=1e-12)
    assert_allclose(host(leaf.grad), expected[1], atol=1e-12)


def test_a_users_formula(put):
    def closeness(a, b, scale=3.0):
        return ops.iou(a, b) + ops.exp(-abs(a.x1 - b.x2) / scale)

    a, b = put(PRED, True), put(TARGET, True)
    for scale in (3.0, 0.1):
        expected = 1 - reference_loss("iou", a, b) + (-(a[:, 0] - b[:, 2]).abs() / scale).exp()
        assert_as_autograd(
            bt.aligned(a, b, boxloss.formula(closeness, scale=scale)), expected, a, b
        )
    assert_allclose(host(bt.pairwise(a, b, closeness)), boxloss.pairwise(PRED, TARGET, closeness))


@pytest.mark.parametrize("name", ["iou", "ciou"])
def test_pairwise_with_batch_axes(put, monkeypatch, name):
    monkeypatch.setattr("boxloss._torch.tensors._GRADIENT_PAIRS", 2000)
    a = put(random_boxes(2 * 19, 1, extent=9, size=12).reshape(2, 1, 19, 4), True)
    b = put(random_boxes(3 * 131, 2, extent=9, size=12).reshape(3, 131, 4), True)
    expected = 1 - reference_loss(name, a.unsqueeze(-2), b.unsqueeze(-3))
    assert_as_autograd(bt.pairwise(a, b, name), expected, a, b, atol=1e-9)


@pytest.mark.parametrize("name", ["iou", "giou", "nwd"])
def test_best_match_against_the_whole_matrix(put, name):
    anchors = put(random_boxes(70, 1, extent=60, size=12), True)
    targets = random_boxes(3 * 37, 2, extent=60, size=12).reshape(3, 37, 4)
    targets[:, 20:] = targets[:, :17]  # ties
    mask1, mask2 = put(RNG.random((3, 70)) > 0.2), put(RNG.random((3, 37)) > [[0], [0.5], [1]])
    b = put(targets, True)
    found = bt.best_match(
        anchors, torch.where(mask2[..., None], b, math.nan), name, mask1=mask1, mask2=mask2
    )
    matrix = 1 - reference_loss(name, anchors[:, None], b[:, None])
    allowed = mask1[..., None] & mask2[:, None] & (matrix > (0 if name == "iou" else -9))
    best, place = torch.where(allowed, matrix, -9).max(-1)
    assert_array_equal(host(found.indices), host(torch.where(best > -9, place, -1)))
    assert (found.indices[:2] >= 0).any()
    expected = torch.where(best > -9, best, -1 if name == "giou" else 0)
    assert_as_autograd(found.values, expected, anchors, b)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", ["iof", "ciou"])
def test_best_match_across_blocks(name, dtype):
    a, b = (random_boxes(n, n, extent=300, size=12).round().astype(dtype) for n in (1100, 1300))
    found, expected = (
        bt.best_match(torch.tensor(a), torch.tensor(b), name),
        boxloss.top_k(a, b, name),
    )
    assert_array_equal(found.indices, expected.indices[:, 0])
    assert_array_equal(found.values, expected.values[:, 0])


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("binary_cross_entropy", {}),
        ("binary_cross_entropy", {"alpha": 0.3}),
        ("binary_focal_loss", {}),
        ("binary_focal_loss", {"alpha": None, "gamma": 1.5}),
        ("squared_error", {}),
    ],
)
def test_binary_losses_against_autograd(put, name, options, from_logits):
    x, y = (put(RNG.uniform(0.05, 0.95, (400, 3)), True) for _ in "xy")
    p, alpha = (
        x.sigmoid() if from_logits else x,
        options.get("alpha", 0.25 if "focal" in name else None),
    )
    yes, no = (1, 1) if alpha is None else (alpha, 1 - alpha)
    expected = -yes * y * p.log() - no * (1 - y) * (1 - p).log()
    if name == "binary_focal_loss":
        entropy = torch.nn.functional.binary_cross_entropy(p, y, reduction="none")
        miss = (y * (1 - p) + (1 - y) * p) ** options.get("gamma", 2)
        expected = (yes * y + no * (1 - y)) * miss * entropy
    if name == "squared_error":
        expected = (p - y) ** 2
    assert_as_autograd(getattr(bt, name)(x, y, from_logits=from_logits, **options), expected, x, y)


@pytest.mark.parametrize("classes", [1, 7, 1500])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
def test_cross_entropy_against_pytorch(put, classes, reduction):
    x, labels = put(RNG.normal(0, 5, (9, classes)), True), put(RNG.integers(0, classes, 9))
    labels[2], per_class = -100, put(RNG.random(classes))
    ours = bt.cross_entropy(
        x, labels, class_weights=per_class, ignore_index=-100, reduction=reduction
    )
    expected = torch.nn.functional.cross_entropy(x, labels, per_class, reduction=reduction)
    assert_as_autograd(ours, expected, x)


@pytest.mark.parametrize("from_logits", [True, False])
def test_softmax_focal_loss_against_autograd(put, from_logits):
    x, labels = put(RNG.uniform(0.1, 0.9, (2, 9, 5)), True), put(RNG.integers(0, 5, (2, 9)))
    p = (x.softmax(-1) if from_logits else x).gather(-1, labels[..., None])[..., 0]
    ours = bt.focal_loss(x, labels, gamma=1.5, from_logits=from_logits)
    assert_as_autograd(ours, -((1 - p) ** 1.5) * p.log(), x)


def test_masked_logits_and_bad_labels(put):
    x = put([[1.0, -math.inf, 0], [1, 2, 3], [1, 2, 3], [math.nan, 2, 3]])
    values = bt.cross_entropy(x, put([0, 3, -1, 1]))
    assert_allclose(host(values), [math.log1p(math.exp(-1)), *[math.nan] * 3], rtol=1e-6)


@pytest.mark.parametrize("half", [torch.float16, torch.bfloat16])
def test_half_types_are_computed_in_float32(put, device, half):  # noqa: F811
    leaf = put([[0.0, 0, 512, 512]]).to(half).requires_grad_()  # its area overflows float16
    with torch.autocast(device, half):
        loss = bt.box_loss(leaf, put([[-256, -256, 768, 768]]), reduction="mean")
    (loss * 1024).backward()
    assert (loss.dtype, loss.item(), leaf.grad.dtype) == (torch.float32, 0.75, half)
    assert leaf.grad.tolist() == [[0.5, 0.5, -0.5, -0.5]]


def test_strided_broadcast_and_empty_inputs(put):
    head = put(np.concatenate([PRED, PRED], 1).T.copy(), True)
    a, b = head.T[::2, 4:], put(TARGET[0], True)
    assert_as_autograd(bt.box_loss(a, b, "giou"), reference_loss("giou", a, b), head, b)
    none = put(np.zeros((0, 4)), True)
    loss = bt.box_loss(none, none, "ciou", reduction="mean")
    matrix, found = bt.pairwise(a, none), bt.best_match(a, none)
    (loss + matrix.sum() + found.values.sum()).backward()
    assert (loss.item(), matrix.shape, found.indices.tolist()) == (0, (6, 0), [-1] * 6)
    assert none.grad.shape == (0, 4)
    assert not head.grad.any()
    assert bt.cross_entropy(none, put([]).long(), reduction="mean").item() == 0


@pytest.mark.parametrize(
    "call", [bt.box_loss, bt.aligned, bt.pairwise, lambda a, b: bt.best_match(a, b).values]
)
def test_a_second_derivative_raises(put, call):
    a = put(PRED, True)
    [gradient] = torch.autograd.grad(call(a, put(TARGET)).sum(), a, create_graph=True)
    with pytest.raises(NotImplementedError, match="first derivatives only"):
        (gradient.square().sum() + a.sum()).backward()


@pytest.mark.parametrize("name", ["eiou", "focal_eiou", "siou"])
def test_a_head_learns_under_bfloat16_autocast(name):
    torch.manual_seed(0)
    features = torch.randn(256, 8)
    target = torch.cat([features[:, :2] * 0.1 + 0.5, (features[:, 2:4] * 0.3).exp() * 0.3], 1)
    head = torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.SiLU(), torch.nn.Linear(32, 4))
    optimizer = torch.optim.Adam(head.parameters(), 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 300)
    criterion, overlaps = bt.BoxLoss(name, fmt="cxcywh"), []
    for _ in range(300):
        with torch.autocast("cpu", torch.bfloat16):
            pred = head(features).sigmoid()
            loss = criterion(pred, target)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        overlaps.append(bt.aligned(pred.detach(), target, fmt="cxcywh").mean())
    assert overlaps[0] < 0.45
    assert overlaps[-1] > 0.85


@pytest.mark.parametrize(
    ("name", "fmt"), [("iou", "cxcywh_deg"), ("kld", "cxcywh_rad"), ("iou", "quad")]
)
def test_rotated_boxes(put, name, fmt):
    pred, target = (boxes_as(fmt, 20, seed) for seed in (1, 2))
    a, b = put(pred, True), put(target, fmt == "cxcywh_deg")
    losses = bt.box_loss(a, b, name, fmt=fmt)
    losses.sum().backward()
    expected = boxloss.box_loss(pred, target, name, fmt=fmt, grad=True)
    assert_allclose(host(losses), expected[0], atol=1e-12)
    assert_allclose(host(a.grad), expected[1], atol=1e-11)
    if b.requires_grad:  # IoU is symmetric
        assert_allclose(
            host(b.grad), boxloss.box_loss(target, pred, fmt=fmt, grad=True)[1], atol=1e-11
        )
        best = boxloss.top_k(pred, target, fmt=fmt).indices[:, 0]
        assert_array_equal(host(bt.best_match(a, b, fmt=fmt).indices), best)
