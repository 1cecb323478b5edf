"""Each command is a thin layer over one public function."""

import json
import sys
import time
from argparse import Namespace
from pathlib import Path
from typing import Any, cast

import boxloss

from .._analysis.findings import Findings
from .._files.table import BoxTable
from .._files.writing import TABLE_SUFFIXES, check_output, replacing
from .._formulas.definition import Formula
from .._wording import heading, visible
from .terminal import print_figures, print_findings, print_summary, progress_bar

FAILED_CHECK = 1


def _reading_option(options: Namespace, file: str, name: str) -> Any:
    return getattr(options, f"{file}_{name}", None) or getattr(options, name)


def _inputs(options: Namespace, *files: str) -> list[str]:
    lists = (_reading_option(options, file, "names") for file in files)
    return [*(getattr(options, file) for file in files), *filter(None, lists)]


def _read(options: Namespace, *files: str) -> list[BoxTable]:
    tables = []
    for file in files:
        path = getattr(options, file)
        layout, names = (_reading_option(options, file, name) for name in ("layout", "names"))
        with progress_bar(f"Reading {path}") as progress:
            tables.append(boxloss.read_boxes(path, layout=layout, names=names, progress=progress))
    return tables


def _formula(name: str, options: Namespace) -> Formula:
    try:
        return boxloss.formula(name, **dict(options.set))
    except TypeError as error:
        raise ValueError(error) from None


def _check_outputs(options: Namespace, *files: str) -> None:
    inputs = _inputs(options, *files)
    if options.output:
        check_output(options.output, TABLE_SUFFIXES, inputs)
    if options.images and not (options.report and Path(options.images).is_dir()):
        raise ValueError("--images takes a folder, and goes with --report")
    if options.report:
        from .._report.page import check_installed

        check_output(options.report, (".html", ".htm"), inputs)
        check_installed()


def _deliver(findings: Findings, options: Namespace) -> int:
    if options.output and not getattr(options, "scheduler", None):
        findings.write(options.table, options.output)
    if options.report:
        findings.report(options.report, options.images)
    print_findings(findings, options.json, options.top)
    return 0


def _analyse(name: str, options: Namespace, files: tuple[str, ...], **settings: Any) -> Findings:
    """Run `boxloss.<name>` on the files, or its twin in `boxloss.dask`."""
    _check_outputs(options, *files)
    settings |= {"iou": options.iou, "min_score": options.min_score}
    if not getattr(options, "scheduler", None):
        tables = _read(options, *files)
        with progress_bar("Matching") as progress:
            return cast(Findings, getattr(boxloss, name)(*tables, progress=progress, **settings))

    if any(_reading_option(options, file, "names") for file in files):
        raise ValueError("--names does not go with --scheduler: put the class names in a column")
    if options.images or settings.pop("device", "cpu") != "cpu":
        raise ValueError("--images and --device do not go with --scheduler")
    function = getattr(boxloss.dask, name)
    import logging

    from distributed import Client

    logging.getLogger("asyncio").disabled = True  # it logs the client's tasks that Ctrl-C ends
    with Client(options.scheduler, timeout=10) as client:
        if not client.nthreads():  # an adaptive cluster starts them once it has tasks
            print("boxloss: the scheduler has no workers yet; waiting", file=sys.stderr)
        findings = function(
            *(getattr(options, file) for file in files),
            layout=[_reading_option(options, file, "layout") for file in files],
            output=options.output,
            table=options.table,
            worst=max(options.top, 20),
            partition_size=options.partition_size,
            **settings,
        )
    return cast(Findings, findings)


def score(options: Namespace) -> int:
    settings = {
        name: getattr(options, name)
        for name in ("miss_loss", "ignore_classes", "image_size", "device")
    }
    loss = _formula(options.loss, options)
    return _deliver(_analyse("score", options, ("truth", "pred"), loss=loss, **settings), options)


def compare(options: Namespace) -> int:
    settings = {name: getattr(options, name) for name in ("ignore_classes", "image_size")}
    findings = _analyse("compare", options, ("a", "b"), **settings)
    _deliver(findings, options)
    if (
        options.fail_under is not None
        and (share := findings.summary["matched_share"]) < options.fail_under
    ):
        print(
            f"boxloss: the matched share {share:.6g} is under {options.fail_under}", file=sys.stderr
        )
        return FAILED_CHECK
    return 0


def duplicates(options: Namespace) -> int:
    return _deliver(_analyse("duplicates", options, ("file",)), options)


def matrix(options: Namespace) -> int:
    from .._analysis.matrix import SUFFIXES

    metric = _formula(options.metric, options)
    check_output(options.output, SUFFIXES, _inputs(options, "a", "b"))
    a, b = _read(options, "a", "b")
    with progress_bar("Writing") as progress:
        summary = boxloss.write_matrix(
            a,
            b,
            options.output,
            metric,
            threshold=options.iou,
            across_images=options.across_images,
            image_size=options.image_size,
            progress=progress,
        )
    print_summary(summary, options.json)
    return 0


def export(options: Namespace) -> int:
    from ..onnx import build_loss, build_metric

    check_output(options.output, (".onnx",), [])
    shared = {name: getattr(options, name) for name in ("dtype", "batched", "fmt", "invalid")}
    of_losses = {name: getattr(options, name) for name in ("reduction", "weighted", "grad")}
    if options.mode == "loss":
        try:
            model = build_loss(
                options.name,
                from_logits=not options.probabilities,
                **shared,
                **of_losses,
                **dict(options.set),
            )
        except TypeError as error:
            raise ValueError(error) from None
    elif options.reduction != "none" or options.weighted or options.grad:
        raise ValueError("--reduction, --weighted and --grad go with --mode loss")
    else:
        model = build_metric(_formula(options.name, options), mode=options.mode, **shared)
    with replacing(options.output) as draft:
        draft.write_bytes(model.SerializeToString())
    inputs, outputs = (
        [value.name for value in values] for values in (model.graph.input, model.graph.output)
    )
    if options.json:
        print(json.dumps({"inputs": inputs, "outputs": outputs, "nodes": len(model.graph.node)}))
    else:
        print(f"Wrote {visible(options.output)}: {', '.join(inputs)} -> {', '.join(outputs)}")
    return 0


def doctor(options: Namespace) -> int:
    report = boxloss.doctor()
    if options.json:
        print(json.dumps(report))
    else:
        for section, facts in report.items():
            print(heading(section))
            print_figures([(f"  {name}", visible(str(value))) for name, value in facts.items()])
    return (
        FAILED_CHECK
        if any(state.startswith("FAILED") for state in report["engines"].values())
        else 0
    )


def demo(options: Namespace) -> int:
    from .._demo import demo_tables, save_demo

    if options.report:
        check_output(options.report, (".html", ".htm"), [])
    truth, pred = demo_tables(options.boxes)
    if options.output:
        save_demo(options.output, truth=truth, pred=pred)
    start = time.perf_counter()
    findings = boxloss.score(truth, pred)
    if not options.json:
        print(
            f"Scored {pred.count:,} made-up detections against {truth.count:,} true boxes "
            f"in {time.perf_counter() - start:.2f} s.\n"
        )
    options.output = options.images = None
    return _deliver(findings, options)
