"""Processes, threads, the kernel cache and instruction sets."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import boxloss
from boxloss._kernels import cpu_printer
from boxloss._native import cpu

from .helpers import random_boxes, run_python

OWN_METRIC = """
    import boxloss
    from boxloss._kernels.numba_engine import COMPILED
    metric = lambda a, b: boxloss.ops.iou(a, b) * {}
    value = boxloss.pairwise([[0, 0, 2, 2]], [[0, 0, 2, 1]], metric)
    print(value.item(), sum(kernel.cache_hits for kernel in COMPILED.values()))
"""


def test_drivers_and_printer_agree_on_the_tile():
    assert cpu.TILE_SHAPE == (cpu_printer.BLOCK, cpu_printer.VECTOR_BYTES)


def test_built_in_metrics_import_nothing_heavy():
    script = """
        import sys, boxloss
        boxloss.pairwise([[0, 0, 1, 1]], metric="ciou")
        print(sorted({"numba", "onnx", "scipy", "pyarrow"} & set(sys.modules)))
    """
    assert run_python(script) == "[]"


def test_cache_hits_misses_and_damage(tmp_path):
    cache = {"BOXLOSS_CACHE_DIR": str(tmp_path)}
    assert run_python(OWN_METRIC.format(4), **cache) == "2.0 0"
    assert run_python(OWN_METRIC.format(4), **cache) == "2.0 1"
    assert run_python(OWN_METRIC.format(6), **cache) == "3.0 0"
    for path in tmp_path.rglob("*.nbc"):
        path.write_bytes(b"damaged")
    assert run_python(OWN_METRIC.format(4), **cache) == "2.0 0"


def test_unwritable_cache(tmp_path):
    (tmp_path / "file").touch()  # nothing can be made under a file, even by root
    assert run_python(OWN_METRIC.format(4), BOXLOSS_CACHE_DIR=str(tmp_path / "file/x")) == "2.0 0"


def test_processes_fill_the_cache_together(tmp_path):
    def run(factor):
        return run_python(OWN_METRIC.format(factor), BOXLOSS_CACHE_DIR=str(tmp_path))

    with ThreadPoolExecutor(4) as pool:
        assert [out.split()[0] for out in pool.map(run, [4, 4, 4, 6])] == ["2.0"] * 3 + ["3.0"]
    assert run(4) == "2.0 1"


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes(method):
    script = f"""
        import multiprocessing, numpy as np, boxloss
        from tests.helpers import random_boxes
        boxes = random_boxes(1000)
        expected = boxloss.pairwise(boxes, threads=4)
        with multiprocessing.get_context("{method}").Pool(2) as pool:
            calls = [(boxes, None, "iou"), (boxes, None, boxloss.formula(boxloss.ops.iou))]
            print(all(np.array_equal(r, expected) for r in pool.starmap(boxloss.pairwise, calls)))
    """
    assert run_python(script, BOXLOSS_THREADS="4") == "True"


def test_a_child_forked_during_another_threads_grouped_call():
    script = """
        import os, signal, threading, boxloss
        from boxloss._arrays import groups
        boxes, ids = [[0, 0, 1, 1]] * 4, [0, 1, 0, 1]
        count = lambda: len(boxloss.overlaps(boxes, groups1=ids).rows)
        sort, inside, forked = groups.native.sort_by_number, threading.Event(), threading.Event()

        def held(*arguments):
            groups.native.sort_by_number = sort
            inside.set(), forked.wait()
            return sort(*arguments)

        groups.native.sort_by_number = held
        threading.Thread(target=count).start()
        inside.wait()
        if not (child := os.fork()):
            signal.alarm(20)
            os._exit(count())
        forked.set()
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
    """
    assert run_python(script) == "2"


def test_data_loader_workers(torch):
    script = """
        import torch, boxloss
        from tests.helpers import random_boxes
        total = lambda boxes: float(boxloss.pairwise(boxes, threads=3).sum())
        batches = [random_boxes(900, seed) for seed in range(6)]
        expected = [total(boxes) for boxes in batches]
        loader = torch.utils.data.DataLoader(
            batches, None, num_workers=2, collate_fn=total, multiprocessing_context="fork"
        )
        print(list(loader) == expected)
    """
    assert run_python(script) == "True"


def _a_bit_of_everything(threads, metric="ciou"):
    a, b = (random_boxes(70_000, seed, np.float32, extent=9000) for seed in (1, 2))
    scores, labels = a[:, 0] % 1, np.arange(70_000) % 4
    return [
        boxloss.pairwise(a[:900], b[:700], metric, threads=threads),
        *boxloss.overlaps(a, b, metric, threads=threads),
        *boxloss.top_k(a, b, k=2, threads=threads),
        *boxloss.match(a, b, threshold=0.1, threads=threads),
        boxloss.nms(a, scores, 0.1, groups=labels, threads=threads),
        *boxloss.box_loss(a, b, "siou", reduction="mean", grad=True, threads=threads),
        boxloss.binary_focal_loss(a / 999, b % 1, gamma=1.5, reduction="sum", threads=threads),
        *boxloss.focal_loss(a / 999, labels, reduction="mean", grad=True, threads=threads),
    ]


def test_eight_callers_get_the_same_bits_at_any_thread_count():
    expected = _a_bit_of_everything(1)
    metric = boxloss.formula(boxloss.ops.ciou)  # all eight race to compile it
    with ThreadPoolExecutor(8) as pool:
        for results in pool.map(_a_bit_of_everything, range(1, 9), [metric] * 8):
            for result, wanted in zip(results, expected, strict=True):
                assert_array_equal(result, wanted)


def test_every_instruction_set_gives_the_same_bits():
    script = """
        import hashlib
        from tests.test_runtime import _a_bit_of_everything, cpu
        results = _a_bit_of_everything(2)[:-2]  # a softmax uses fused multiply-adds if it can
        print(cpu.ACTIVE, hashlib.sha256(b"".join(r.tobytes() for r in results)).hexdigest())
    """
    runs = dict(run_python(script, BOXLOSS_SIMD=name).split() for name in cpu.AVAILABLE)
    assert list(runs) == cpu.AVAILABLE
    assert len(set(runs.values())) == 1


def test_thread_setting(monkeypatch):
    from boxloss._machine import default_threads

    monkeypatch.setenv("BOXLOSS_THREADS", "5")
    assert default_threads() == 5
    monkeypatch.delenv("BOXLOSS_THREADS")
    assert 1 <= default_threads() <= os.cpu_count()
    monkeypatch.setenv("BOXLOSS_THREADS", "many")
    with pytest.raises(ValueError, match="BOXLOSS_THREADS"):
        boxloss.pairwise(random_boxes(2000))


@pytest.mark.parametrize(
    "call",
    [
        "boxloss.top_k(pile)",
        "boxloss.overlaps(pile, threshold=2)",
        "boxloss.match(pile, pile)",
        "boxloss.nms(pile, pile[:, 0], 2)",
        "boxloss.box_loss(endless, endless, 'ciou', reduction='sum')",
    ],
)
def test_ctrl_c_stops_a_call_that_would_take_minutes(call):
    script = f"""
        import os, signal, threading, numpy as np, boxloss
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pile = np.tile(np.float32([0, 0, 1, 1]), (3_000_000, 1))
        endless = np.broadcast_to(pile[0], (10**11, 4))
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print("stopped", boxloss.pairwise(pile[:2000]).min())
    """
    assert run_python(script) == "stopped 1.0"
