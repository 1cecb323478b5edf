"""Each command is a thin layer over one public function."""

import json
import sys
import time
from argparse import Namespace
from contextlib import ExitStack
from typing import Any, cast

import boxloss

from .._api.findings import REPORT_SUFFIXES, Findings
from .._api.sources import files_then_models
from .._detectors.sources import is_model
from .._files.table import BoxTable
from .._files.writing import TABLE_SUFFIXES, check_output
from .._formulas.definition import Formula
from .._wording import COMMAND_SOURCES, counted, heading, visible
from .gates import failures, warnings
from .models import attach_to_model, run_model, save_model
from .options import HEADS, JOINING, READING
from .terminal import print_figures, print_summary, progress_bar

FAILED_CHECK = 1


def _sources(options: Namespace) -> dict[str, str]:
    return {file: getattr(options, file) for file in options.files if getattr(options, file)}


def _reading(options: Namespace, file: str) -> dict[str, Any]:
    own = {
        name: getattr(options, f"{file}_{name}", None) or getattr(options, name) for name in READING
    }
    return own | {"images": options.images}


def _joining(options: Namespace) -> dict[str, Any]:
    return {name: getattr(options, name) for name in JOINING if hasattr(options, name)}


def _inputs(options: Namespace) -> list[str]:
    lists = (_reading(options, file)["names"] for file in options.files)
    return [*_sources(options).values(), *filter(None, lists)]


def _read(options: Namespace) -> list[BoxTable]:
    sources, wording = _sources(options), COMMAND_SOURCES.get()
    names, paths = list(sources), list(sources.values())
    files = [path for path in paths if not is_model(path)]
    if len(files) < len(paths) and options.layout in HEADS:  # it is for the model
        options.head, options.layout = options.layout, None
    with ExitStack() as reading:
        progress = reading.enter_context(progress_bar(f"Reading {' and '.join(files)}"))
        reading.callback(COMMAND_SOURCES.set, wording)

        def read(at: int) -> BoxTable:
            COMMAND_SOURCES.set({None: names[at]} if len(options.files) > 1 else {})
            return boxloss.read_boxes(paths[at], progress=progress, **_reading(options, names[at]))

        def run(at: int, beside: BoxTable | None) -> BoxTable:
            reading.close()  # a model has a progress bar of its own
            return run_model(options, names[at], beside)

        return files_then_models(paths, read, run)


def _formulas(options: Namespace, *names: str) -> list[Formula]:
    """Each takes those of the --set parameters that it has."""
    formulas, given = [boxloss.formula(name) for name in names], dict(options.set)
    known = {name for own in formulas for name in own.definition.defaults}
    try:
        formulas[0].with_parameters(**{name: given[name] for name in given.keys() - known})
        return [
            own.with_parameters(
                **{name: given[name] for name in given.keys() & own.definition.defaults}
            )
            for own in formulas
        ]
    except TypeError as error:
        raise ValueError(error) from None


def _check_outputs(options: Namespace, inputs: list[str]) -> None:
    if options.output:
        check_output(options.output, TABLE_SUFFIXES, inputs)
    if options.report:
        from .._report.page import check_installed

        check_output(options.report, REPORT_SUFFIXES, inputs)
        check_installed()


def _deliver(findings: Findings, options: Namespace) -> int:
    failed = failures(findings.summary, getattr(options, "fail_under", []))
    if options.output and not getattr(options, "scheduler", None):
        findings.write(options.table, options.output)
    if options.report:
        findings.report(options.report, options.images)
    print(json.dumps(findings.summary) if options.json else findings.text(options.top), flush=True)
    for failure in (*warnings(getattr(options, "fail_under", [])), *failed):
        print(f"boxloss: {visible(failure)}", file=sys.stderr)
    return FAILED_CHECK if failed else 0


def _call(function: Any, sources: list[Any], **settings: Any) -> Findings:
    """A third source is the truth of `compare`."""
    truth = {"truth": sources[2]} if len(sources) > 2 else {}
    return cast(Findings, function(*sources[:2], **truth, **settings))


def _on_cluster(options: Namespace, settings: dict[str, Any]) -> Findings:
    function = getattr(boxloss.dask, options.command)
    import logging

    from distributed import Client

    from .._cluster.datasets import PerDataset

    sources = _sources(options)
    reading = [_reading(options, file) for file in sources]
    settings |= {name: PerDataset(own[name] for own in reading) for name in reading[0]}
    settings |= {
        "output": options.output,
        "table": options.table,
        "worst": max(3 * options.top, 60),
    }
    if options.partition_size is not None:
        settings["partition_size"] = options.partition_size
    logging.getLogger("asyncio").disabled = True  # it logs the client's tasks that Ctrl-C ends
    with Client(options.scheduler, timeout=10) as client:
        if not client.nthreads():  # an adaptive cluster starts them once it has tasks
            print("boxloss: the scheduler has no workers yet; waiting", file=sys.stderr)
        return _call(function, list(sources.values()), **settings)


def _analyse(options: Namespace, *passed_on: str, **settings: Any) -> int:
    """Run the function of the command's name, or its twin in `boxloss.dask`."""
    _check_outputs(options, _inputs(options))
    settings |= _joining(options)
    settings |= {name: own for name in passed_on if (own := getattr(options, name)) is not None}
    if options.scheduler:
        if any(map(is_model, _sources(options).values())):
            raise ValueError("models do not run on a cluster: write Parquet with boxloss predict")
        return _deliver(_on_cluster(options, settings), options)
    tables = _read(options)
    with progress_bar("Matching") as progress:
        findings = _call(getattr(boxloss, options.command), tables, progress=progress, **settings)
    return _deliver(findings, options)


def score(options: Namespace) -> int:
    if not all(name for name, _ in options.fail_under):
        raise ValueError("--fail-under takes a figure and its least value, such as ap50=0.6")
    loss, metric = _formulas(options, options.loss, options.metric)
    passed_on = ("protocol", "iou", "min_score", "max_detections", "miss_loss")
    device = "cpu" if options.device in (None, "auto") else options.device  # of the losses
    return _analyse(options, *passed_on, device=device, loss=loss, metric=metric)


def compare(options: Namespace) -> int:
    return _analyse(options, "iou", "min_score", "protocol", "max_detections")


def audit(options: Namespace) -> int:
    return _analyse(options)


def duplicates(options: Namespace) -> int:
    return _analyse(options, "iou", "min_score")


def convert(options: Namespace) -> int:
    from .._files.exporting import SUFFIXES

    check_output(options.output, SUFFIXES, _inputs(options))
    return _save_boxes(_read(options)[0], options)


def merge(options: Namespace) -> int:
    from .._files.exporting import SUFFIXES
    from .merging import inputs_of, merged

    check_output(options.output, SUFFIXES, inputs_of(options))
    return _save_boxes(merged(options), options)


def _save_boxes(table: BoxTable, options: Namespace) -> int:
    notes = [*table.facts.notes, *boxloss.write_boxes(table, options.output)]
    images = table.images.size if table.count or table.images.known else 0
    if options.json:
        print(json.dumps({"boxes": table.count, "images": images, "notes": notes}))
    else:
        contents = f"{counted(table.count, 'box', 'boxes')} on {counted(images, 'image')}"
        lines = [f"Wrote {options.output}: {contents}", *(f"Note: {note}" for note in notes)]
        print(*map(visible, lines), sep="\n")
    return 0


def matrix(options: Namespace) -> int:
    from .._api.matrix import SUFFIXES

    [metric] = _formulas(options, options.metric)
    check_output(options.output, SUFFIXES, _inputs(options))
    a, b = _read(options)
    with progress_bar("Writing") as progress:
        summary = boxloss.write_matrix(
            a,
            b,
            options.output,
            metric,
            threshold=options.iou,
            across_images=options.across_images,
            progress=progress,
            **_joining(options),
        )
    print_summary(summary, options.json)
    return 0


def export(options: Namespace) -> int:
    from ..onnx import build_loss, build_metric

    check_output(options.output, (".onnx",), [])
    shared = {
        name: getattr(options, name) for name in ("dtype", "batched", "fmt", "invalid", "opset")
    }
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
        model = build_metric(_formulas(options, options.name)[0], mode=options.mode, **shared)
    return save_model(model, options)


def attach(options: Namespace) -> int:
    return attach_to_model(options, _formulas(options, options.loss)[0])


def predict(options: Namespace) -> int:
    from .._files.exporting import SUFFIXES

    check_output(options.output, SUFFIXES, [options.model, *filter(None, [options.names])])
    return _save_boxes(run_model(options, "model", None), options)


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
        check_output(options.report, REPORT_SUFFIXES, [])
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
