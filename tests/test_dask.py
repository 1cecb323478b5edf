"""Dask, on worker processes over loopback."""

import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

import boxloss
from boxloss._cli.main import main

from .helpers import assert_same_findings, random_boxes

distributed = pytest.importorskip("distributed")
da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture(scope="module", params=["names", "ids"])
def datasets(request, tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("parquet"), np.random.default_rng(0)
    for name, table in zip(("truth", "pred"), boxloss.demo_tables(6000), strict=True):
        images = table.image if request.param == "names" else table.images.codes
        if request.param == "names" and name == "pred":
            images = [f"folder/{image[:-4]}" for image in images]
        columns = {"image": images, "label": table.label, "crowd": table.crowd}
        columns |= zip(("x1", "y1", "x2", "y2"), table.xyxy.T.copy(), strict=True)
        columns["x1"][7] += 999
        columns |= {} if table.score is None else {"score": table.score.round(1)}
        (folder / name).mkdir()
        for number, rows in enumerate(np.array_split(rng.permutation(table.count), 3)):
            pyarrow.parquet.write_table(
                pa.table(columns).take(rows), folder / name / f"{number}.parquet", 500
            )
    return folder / "truth", folder / "pred"


def test_pairwise_reduces_and_stores(client, tmp_path):
    a, b = random_boxes(250, 1, np.float32), random_boxes(130, 2, np.float32)
    own = boxloss.formula(lambda p, q: boxloss.ops.iou(p, q) ** 2)
    matrix = boxloss.dask.pairwise(da.from_array(a, (70, 2)), b, own, block=64)
    expected = boxloss.pairwise(a, b, own)
    assert matrix.dtype == np.float32
    assert_array_equal(matrix.max(axis=1).compute(), expected.max(axis=1))
    matrix.to_zarr(tmp_path / "matrix.zarr")
    assert_array_equal(da.from_zarr(tmp_path / "matrix.zarr"), expected)
    a[200] = np.nan
    with pytest.raises(ValueError, match=r"boxes1\[200\]"):
        boxloss.dask.pairwise(a, b, block=64).compute()
    with pytest.raises(ValueError, match=r"boxes1\[200\]"):
        boxloss.dask.pairwise(a, block=64)[:64].compute()


def test_score_and_duplicates_give_the_single_machine_answer(client, datasets, tmp_path):
    whole = boxloss.score(*datasets)
    assert_same_findings(
        boxloss.dask.score(*datasets, partition_size=1500, output=tmp_path / "all.parquet"), whole
    )
    written = pyarrow.parquet.read_table(tmp_path / "all.parquet")
    assert sorted(written["loss"].to_pylist()) == sorted(whole["boxes"]["loss"].tolist())
    assert os.listdir(tmp_path) == ["all.parquet"]
    spread = boxloss.dask.duplicates(datasets[1], iou=0.8, partition_size=1500)
    assert_same_findings(spread, boxloss.duplicates(datasets[1], iou=0.8))


def test_tasks_start_no_threads_of_their_own(client):
    def helpers():
        import threading

        return sum(thread.name == "boxloss" for thread in threading.enumerate())

    assert boxloss.dask.pairwise(random_boxes(3000)).max().compute() == 1
    assert set(client.run(helpers).values()) == {0}


def test_commands_take_a_scheduler(client, datasets, capsys, tmp_path):
    line = ["score", *map(str, datasets), "--json", "--report", str(tmp_path / "report.html")]
    assert main([*line, "--scheduler", client.scheduler.address, "--partition-size", "4000"]) == 0
    assert (
        json.loads(capsys.readouterr().out)["matched"]
        == boxloss.score(*datasets).summary["matched"]
    )


def test_a_worker_ends_in_mid_run(client, datasets, tmp_path):
    marker = tmp_path / "ended"

    class EndOnce(distributed.WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if finish == "memory" and "_describe" in str(key):
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    return
                os._exit(1)

    client.register_plugin(EndOnce(), name="end-once")
    spread = boxloss.dask.score(*datasets, partition_size=1000)
    client.unregister_worker_plugin("end-once")
    assert marker.exists()
    assert_same_findings(spread, boxloss.score(*datasets))
