"""Cross entropy, focal loss and squared error."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import boxloss

from .cases import FOCAL_CASES
from .helpers import DTYPES

RNG = np.random.default_rng(0)
LOGITS, SOFT = RNG.normal(0, 3, (300, 21)), RNG.random((300, 21))
LABELS = RNG.integers(0, 21, 300)


@pytest.mark.parametrize("engine", ["cython", "numba"])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("logit", "target", "alpha", "gamma", "loss", "slope"), FOCAL_CASES)
def test_small_losses_keep_their_relative_accuracy(
    logit, target, alpha, gamma, loss, slope, dtype, engine
):
    options = {"gamma": gamma, "grad": True, "engine": engine}
    rtol = 2e-6 if dtype == np.float32 else 1e-9
    result = boxloss.binary_focal_loss(dtype(logit), dtype(target), alpha=alpha, **options)
    assert_allclose(result, [loss, slope], rtol=rtol)
    two_classes = np.array([0, logit], dtype)
    balance = None if alpha is None else [1 - alpha, alpha]
    value, gradient = boxloss.focal_loss(two_classes, target, class_weights=balance, **options)
    assert_allclose([value, *gradient], [loss, -slope, slope], rtol=rtol)


def _check_against(torch, ours, theirs, inputs):
    leaf = torch.tensor(inputs, requires_grad=True)
    expected = theirs(leaf)
    expected.sum().backward()
    for dtype, tolerance in ((np.float64, 1e-11), (np.float32, 2e-4 if inputs.min() > 0 else 4e-6)):
        loss, gradient = ours(inputs.astype(dtype))
        assert loss.dtype == gradient.dtype == dtype
        assert_allclose(loss, expected.detach(), rtol=tolerance, atol=tolerance)
        assert_allclose(gradient, leaf.grad, rtol=tolerance * 9, atol=tolerance)


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("targets", [SOFT, SOFT.round()])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("binary_cross_entropy", {}),
        ("binary_cross_entropy", {"alpha": 0.3}),
        ("binary_focal_loss", {}),
        ("binary_focal_loss", {"alpha": None, "gamma": 0.7}),
        ("binary_focal_loss", {"gamma": 1}),
        ("squared_error", {}),
    ],
)
def test_binary_losses_against_pytorch(torch, torchvision, name, options, targets, from_logits):
    y = torch.tensor(targets)

    def theirs(leaf):
        x = leaf if from_logits else leaf.logit()
        if name == "squared_error":
            return (x.sigmoid() - y) ** 2
        if name == "binary_focal_loss":
            alpha, gamma = options.get("alpha", 0.25) or -1, options.get("gamma", 2)
            return torchvision.ops.sigmoid_focal_loss(x, y, alpha, gamma)
        positive, negative = (0.3, 0.7) if options else (1, 1)
        ratio = y.new_tensor(positive / negative)
        bce = torch.nn.functional.binary_cross_entropy_with_logits
        return negative * bce(x, y, pos_weight=ratio, reduction="none")

    def ours(x):
        function = getattr(boxloss, name)
        return function(x, targets.astype(x.dtype), from_logits=from_logits, grad=True, **options)

    _check_against(torch, ours, theirs, LOGITS if from_logits else expit(LOGITS / 2))


@pytest.mark.parametrize("from_logits", [True, False])
@pytest.mark.parametrize("reduction", ["none", "sum", "mean"])
@pytest.mark.parametrize("gamma", [None, 0.5, 2])
def test_softmax_losses_against_pytorch(torch, gamma, reduction, from_logits):
    options = {"ignore_index": 4, "reduction": reduction}

    def theirs(leaf):
        log_p = leaf.log_softmax(1) if from_logits else leaf.log()
        focused = log_p * (1 - log_p.exp()) ** (gamma or 0)
        return torch.nn.functional.nll_loss(
            focused, torch.tensor(LABELS), torch.tensor(SOFT[0]), **options
        )

    def ours(x):
        own = {"class_weights": SOFT[0], "from_logits": from_logits, "grad": True, **options}
        if gamma is None:
            return boxloss.cross_entropy(x, LABELS, **own)
        return boxloss.focal_loss(x, LABELS, gamma=gamma, **own)

    _check_against(torch, ours, theirs, LOGITS if from_logits else softmax(LOGITS / 2, axis=1))


@pytest.mark.parametrize("classes", [1, 2, 15, 16, 80, 5000])
def test_any_number_of_classes_and_any_layout(classes):
    logits, labels = RNG.normal(0, 3, (classes, 9, 7)).T, RNG.integers(0, classes, (7, 9))
    loss, gradient = boxloss.cross_entropy(logits, labels, grad=True)
    p, one_hot = softmax(logits, axis=-1), labels[..., None] == np.arange(classes)
    assert_allclose(loss, -np.log(p[one_hot]).reshape(7, 9), atol=1e-12)
    assert_allclose(gradient, p - one_hot, atol=1e-12)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("gamma", [0, 0.01, 0.5, 1, 2, 30])
def test_finite_for_any_finite_input(dtype, gamma):
    info = np.finfo(dtype)
    sizes = np.array(
        [0, info.smallest_subnormal, 1, 20, 87, 88, 104, 708, 746, 1e30, info.max], dtype
    )
    x = np.concatenate([sizes, -sizes])
    p = np.array([0, info.smallest_subnormal, info.tiny, 1e-30, 1 - info.epsneg, 1], dtype)
    results = []
    for inputs, from_logits in ((x, True), (p, False)):
        options = {"grad": True, "from_logits": from_logits}
        for y in (0, 0.3, 1):
            targets = np.full_like(inputs, y)
            results += boxloss.binary_focal_loss(
                inputs, targets, gamma=gamma, alpha=None, **options
            )
            results += boxloss.binary_cross_entropy(inputs, targets, **options)
            results += boxloss.squared_error(inputs, targets, **options)
        rows = np.stack(np.meshgrid(inputs, inputs, inputs), axis=-1)
        results += boxloss.focal_loss(rows, np.ones(rows.shape[:-1], int), gamma=gamma, **options)
    assert all(np.isfinite(result).all() for result in results)


def test_logs_of_probabilities_are_floored():
    assert boxloss.binary_cross_entropy([0, 1, 1], [1, 0, 1], from_logits=False).tolist() == [
        100,
        100,
        0,
    ]


def test_masked_rows_may_hold_anything():
    logits, labels, weights = LOGITS.copy(), LABELS.copy(), np.ones(300)
    logits[5], labels[5], weights[5] = np.nan, 99, 0
    kept = weights > 0
    expected = boxloss.cross_entropy(LOGITS[kept], LABELS[kept], reduction="mean")
    for options in ({"weights": weights}, {"ignore_index": 99}):
        loss, gradient = boxloss.cross_entropy(
            logits, labels, reduction="mean", grad=True, **options
        )
        assert loss == pytest.approx(expected, rel=1e-14)
        assert not gradient[5].any()
    loss = boxloss.binary_focal_loss(logits, SOFT, weights=weights[:, None], reduction="mean")
    assert loss == pytest.approx(boxloss.binary_focal_loss(LOGITS, SOFT)[kept].mean(), rel=1e-14)
    assert boxloss.cross_entropy([], [], reduction="mean") == 0


def test_median_frequency_weights():
    assert_array_equal(boxloss.median_frequency_weights([20, 10, 70, 0]), [1, 2, 2 / 7, 0])
    assert_array_equal(boxloss.median_frequency_weights([0, 0]), [0, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: boxloss.cross_entropy([[0, 0]] * 2, [1, 2]), r"labels\[1\] is 2.*0 to 1"),
        (lambda: boxloss.cross_entropy([[0, 0]], [-1]), r"labels\[0\] is -1"),
        (lambda: boxloss.cross_entropy([[0, 0]], [0.5]), r"labels\[0\] is 0.5"),
        (lambda: boxloss.cross_entropy([[0, np.nan]], [0]), r"inputs\[0, 1\] is nan"),
        (lambda: boxloss.cross_entropy([[0, 2]], [0], from_logits=False), r"inputs\[0, 1\] is 2"),
        (lambda: boxloss.cross_entropy([[0, 0]], [[0, 1]]), "one class number per row"),
        (lambda: boxloss.focal_loss([[0, 0]], [0], class_weights=[1]), "one value per class"),
        (lambda: boxloss.focal_loss([[0, 0]], [0], class_weights=[1, -1]), r"class_weights\[1\]"),
        (lambda: boxloss.focal_loss([[0, 0]], [0], gamma=-1), "gamma"),
        (lambda: boxloss.binary_focal_loss([0], [1], alpha=2), "alpha must be from 0 to 1"),
        (lambda: boxloss.binary_focal_loss([0, 0], [1, 1.5]), r"targets\[1\] is 1.5"),
        (lambda: boxloss.binary_cross_entropy([np.inf], [1]), r"inputs\[0\] is inf"),
        (lambda: boxloss.squared_error([0, 0], [1]), "one shape"),
        (lambda: boxloss.squared_error(LOGITS, SOFT, weights=LABELS), r"weights\[:, None\]"),
        (lambda: boxloss.median_frequency_weights([1, -1]), r"counts\[1\]"),
    ],
)
def test_errors_name_the_place(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("kind", [bool, np.uint8, np.int64])
@pytest.mark.parametrize("dtype", DTYPES)
def test_whole_number_targets_take_the_logits_dtype(dtype, kind):
    logits, targets = LOGITS.astype(dtype), SOFT > 0.5
    found = boxloss.binary_focal_loss(logits, targets.astype(kind), grad=True)
    mean = boxloss.binary_focal_loss(logits, targets.astype(kind), reduction="mean")
    assert found[0].dtype == found[1].dtype == mean.dtype == dtype
    assert_array_equal(found, boxloss.binary_focal_loss(logits, targets.astype(dtype), grad=True))
