"""ONNX graphs on real onnxruntime sessions. The `cuda` tests need a GPU."""

import json

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import boxloss
from boxloss.onnx import CudaUnavailableError, Scorer, attach_loss, build_loss, build_metric

from . import oracle
from .cases import FOCAL_CASES
from .graph_cases import GRAPH_CASES, detector
from .helpers import DTYPES, mixed_pairs, named, random_boxes, run_python

ort = pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def device(request):
    try:
        return Scorer(build_loss("iou"), request.param).device
    except CudaUnavailableError as error:
        pytest.skip(str(error).split(". ")[0])


def run_bare(model, device, **inputs):
    """Without the scorer's checks and chunks."""
    providers = [f"{device.upper()}ExecutionProvider"]
    session = ort.InferenceSession(model.SerializeToString(), providers=providers)
    return dict(
        zip([o.name for o in session.get_outputs()], session.run(None, inputs), strict=True)
    )


@pytest.mark.parametrize("name", GRAPH_CASES)
def test_graphs_agree_with_the_cpu_engine(name, device):
    case = GRAPH_CASES[name]
    model = case.build()
    assert [(o.domain, o.version) for o in model.opset_import] == [("", 18)]
    case.check(run_bare(model, device, **case.inputs))
    for budget in (None, 30_000, 1):
        case.check(Scorer(model, device, memory_budget=budget).run(**case.inputs))


@pytest.mark.parametrize(
    "name", [n for n in GRAPH_CASES if n.endswith("float32") and "own" not in n]
)
def test_empty_inputs(name, device):
    model, axis = GRAPH_CASES[name].build(), int("batched" in name or "weighted" in name)
    empty = {key: x.take([], axis) for key, x in GRAPH_CASES[name].inputs.items()}
    bare, scored = run_bare(model, device, **empty), Scorer(model, device).run(**empty)
    for key, value in bare.items():
        assert value.size == 0 or value == 0
        assert_array_equal(scored[key], value, strict=True)


def test_no_columns(device):
    boxes = {"boxes1": random_boxes(3, 1, np.float32), "boxes2": np.empty((0, 4), np.float32)}
    best = Scorer(build_metric("giou", mode="best_match"), device).run(**boxes)
    assert (best["indices"].tolist(), best["values"].tolist()) == ([-1] * 3, [-1] * 3)
    assert Scorer(build_metric("giou"), device).run(**boxes)["values"].shape == (3, 0)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", oracle.LOSSES)
def test_losses_against_exact_arithmetic_and_nan(name, dtype, device):
    (pred, target), model = mixed_pairs(dtype), build_loss(named(name), dtype=dtype)
    tolerance = 3e-6 if dtype == np.float32 else 1e-12
    loss = run_bare(model, device, pred=pred, target=target)["loss"]
    assert_allclose(loss, oracle.losses(name, pred, target), rtol=tolerance, atol=tolerance)
    pred[range(4), range(4)] = target[range(4, 8), range(4)] = np.nan
    loss = run_bare(model, device, pred=pred, target=target)["loss"]
    assert_array_equal(np.isnan(loss), np.arange(len(loss)) < 8)


@pytest.mark.parametrize(("logit", "target", "alpha", "gamma", "loss", "slope"), FOCAL_CASES)
def test_small_losses_keep_their_relative_accuracy(
    logit, target, alpha, gamma, loss, slope, device
):
    model = build_loss("binary_focal_loss", alpha=alpha, gamma=gamma, grad=True)
    result = Scorer(model, device).run(pred=np.float32([logit]), target=[target])
    assert_allclose([result["loss"][0], result["grad"][0]], [loss, slope], rtol=3e-6)


def test_a_bad_label_gives_nan_in_a_bare_graph(device):
    inputs = {"pred": np.zeros((3, 2), np.float32), "target": np.array([-1, 1, 2])}
    assert_allclose(
        run_bare(build_loss("cross_entropy"), device, **inputs)["loss"], [np.nan, np.log(2), np.nan]
    )


def test_pairwise_iou_has_13_matrix_nodes_and_says_what_it_is():
    model = onnx.shape_inference.infer_shapes(build_metric("iou"))
    values = (*model.graph.value_info, *model.graph.output)
    shapes = [[dim.dim_param for dim in value.type.tensor_type.shape.dim] for value in values]
    assert shapes.count(["n", "m"]) == 13
    metadata = {e.key: json.loads(e.value) for e in build_metric(named("nwd", k=3)).metadata_props}
    assert (metadata["boxloss.formula"], metadata["boxloss.parameters"]) == ("nwd", {"k": 3})
    assert metadata["boxloss.version"] == boxloss.__version__


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        ("giou", {"pred": [[2, 2, 1, 1]], "target": [[0, 0, 1, 1]]}, r"pred\[0\].*inverted"),
        ("giou", {"pred": [[0, 0, 1, 1]], "target": [[0, 0, np.nan, 1]]}, r"target\[0\].*finite"),
        ("giou", {"pred": [[0, 0, 1, 1]], "target": [[0, 0, 1, 4100000.1]]}, 'dtype="float64"'),
        ("giou", {"pred": [[0, 0, 1, 1]], "target": [[0, 0, 1, 1]] * 2}, "one shape"),
        ("giou", {"pred": [[0, 0, 1, 1]]}, "takes"),
        ("cross_entropy", {"pred": [[0, 0]], "target": [2]}, r"target\[0\] is 2"),
        ("squared_error", {"pred": [[0, 0]], "target": [[0, 2]]}, r"target\[0, 1\] is 2"),
    ],
)
def test_the_scorer_checks_host_arrays(model, inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        Scorer(build_loss(model), "cpu").run(**inputs)


def test_cuda_is_never_dropped_silently():
    scorer = Scorer(build_loss("iou"))
    if scorer.device == "cuda":
        pytest.skip("CUDA works here")
    assert "[gpu]" in scorer.why_not_cuda
    with pytest.raises(CudaUnavailableError, match=r"\[gpu\]"):
        Scorer(build_loss("iou"), "cuda")


def test_graphs_build_without_onnxruntime():
    script = """
        import sys
        sys.modules["onnxruntime"] = None
        import boxloss.onnx
        try:
            boxloss.onnx.Scorer(boxloss.onnx.build_loss("ciou"))
        except ImportError as error:
            print(error)
    """
    assert '".[cpu]"' in run_python(script)


@pytest.mark.cuda
def test_device_tensors_stay_on_the_device(torch):
    if not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    pred, target = mixed_pairs(np.float32)
    scorer = Scorer(build_loss("ciou"), "cuda", memory_budget=9999)
    loss = torch.from_dlpack(
        scorer.run(pred=torch.tensor(pred).cuda(), target=torch.tensor(target).cuda())["loss"]
    )
    assert loss.is_cuda
    assert_allclose(loss.cpu(), boxloss.box_loss(pred, target, "ciou"), atol=3e-6)


PRED = random_boxes(80, 1, np.float32).round().reshape(2, 40, 4)
TARGETS = random_boxes(10, 2, np.float32).reshape(2, 5, 4)
MASK = np.array([[1, 1, 1, 1, 1], [1, 1, 0, 0, 0]], bool)


def check_attached(outputs, pred, loss_name="loss"):
    for image, mask in enumerate(MASK):
        found = boxloss.match(TARGETS[image, mask], pred[image], "giou", threshold=-1)
        best = np.full(len(mask), -1)
        best[found.rows] = found.cols
        assert_array_equal(outputs["matches"][image], best)
        expected = boxloss.box_loss(pred[image, best], TARGETS[image], "ciou", weights=mask)
        assert_allclose(outputs[loss_name][image], expected, atol=3e-6)


@pytest.mark.parametrize("opset", [13, 17, 18, 21])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_attach_at_the_models_opset_with_clashing_names(opset, dtype, device):
    original = detector(opset, dtype=dtype, name="loss")
    model = attach_loss(original, "ciou")
    onnx.checker.check_model(model, full_check=True)
    assert model.opset_import == original.opset_import
    assert len(original.graph.node) == 1
    outputs = Scorer(model, device).run(raw=PRED.astype(dtype), targets=TARGETS, target_mask=MASK)
    assert_array_equal(outputs["loss"], PRED)
    check_attached(outputs, PRED, "loss_2")


def test_attach_to_yolo_with_misses(device):
    scores = np.zeros((2, 40, 3), np.float32)
    scores[0, :20, 1] = 0.9
    raw = np.concatenate([boxloss.convert(PRED, "xyxy", "cxcywh"), scores], axis=2).transpose(
        0, 2, 1
    )
    source, inputs = detector(shape=("batch", 7, "n")), {"targets": TARGETS, "target_mask": MASK}
    with pytest.raises(ValueError, match="layout='yolo'"):
        attach_loss(source)
    scorer = Scorer(attach_loss(source, "ciou", layout="yolo", min_score=0), device)
    check_attached(scorer.run(raw=raw, **inputs), PRED)
    assert_array_equal(scorer.run(raw=raw[..., :0], **inputs)["loss"], 2.5 * MASK)
    assert scorer.run(raw=raw, targets=TARGETS[:, :0], target_mask=MASK[:, :0])["loss"].shape == (
        2,
        0,
    )

    model = attach_loss(source, layout="yolo", min_score=0.5, reduction="mean")
    matched = 1 - boxloss.top_k(TARGETS[0], PRED[0, :20], "giou").values
    assert Scorer(model, device).run(raw=raw, **inputs)["loss"] == pytest.approx(
        (matched.sum() + 2 * 2) / 7
    )
    raw[1, 2, 30] = np.nan
    assert_array_equal(np.isnan(scorer.run(raw=raw, **inputs)["loss"]), MASK & [[False], [True]])


@pytest.mark.filterwarnings("ignore")
def test_attach_to_a_pytorch_export_with_external_data(torch, tmp_path, device):
    pytest.importorskip("onnxscript")

    class Detector(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.head = torch.nn.Conv2d(3, 6, 8, stride=8)

        def forward(self, images):
            return (self.head(images).sigmoid() * 90).flatten(2)

    torch.manual_seed(0)
    images, path = torch.randn(2, 3, 64, 64), tmp_path / "detector.onnx"
    names = {"input_names": ["images"], "output_names": ["output0"]}
    torch.onnx.export(
        Detector().eval(), (images,), path, external_data=True, verbose=False, **names
    )
    unloaded = onnx.load(path, load_external_data=False)
    assert any(tensor.external_data for tensor in unloaded.graph.initializer)
    onnx.save(attach_loss(unloaded, "ciou", layout="yolo"), tmp_path / "scored.onnx")
    for model in (attach_loss(path, "ciou", layout="yolo"), tmp_path / "scored.onnx"):
        outputs = Scorer(model, device).run(images=images, targets=TARGETS, target_mask=MASK)
        boxes = boxloss.convert(outputs["output0"].transpose(0, 2, 1)[..., :4], "cxcywh", "xyxy")
        check_attached(outputs, boxes)
