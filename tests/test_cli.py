"""The commands, and the files that they write."""

import csv
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pyarrow.parquet
import pytest

import boxloss
from boxloss._cli.main import main

from . import sample_files as samples
from .helpers import run_python
from .sample_files import PRED, TRUTH

HOSTILE = "=1+1<img src=x onerror=alert(1)>\x1b[2J"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (
        ("truth", TRUTH),
        ("pred", PRED),
        ("hostile", [(HOSTILE, HOSTILE, 0, 0, 9, 9)] * 2),
    ):
        (tmp_path / f"{name}.csv").write_text(samples.csv_text(rows))
    return tmp_path


@pytest.fixture
def run(capsys):
    def command(line, status=0):
        assert main(line.split()) == status
        return capsys.readouterr()

    return command


def test_json_summaries(run):
    summary = json.loads(run("score truth.csv pred.csv --json --iou 0.8 --min-score 0").out)
    assert [
        summary[key] for key in ("matched", "missed", "false_positives", "ignored", "mean_iou")
    ] == [1, 2, 3, 0, 1]
    assert json.loads(run("duplicates pred.csv --json").out)["pairs"] == 1
    assert json.loads(run("demo --boxes 2000 --json").out)["images"] == 120
    assert json.loads(run("doctor --json").out)["engines"]["numba"] == "ok"


def test_gates(run, folder):
    assert "agreement is 0.518868" in run("compare truth.csv pred.csv --fail-under 0.6", 1).err
    assert "Class flips 1" in run("compare truth.csv pred.csv --fail-under 0.5").out
    assert (
        "Change +0.0000"
        in run("compare pred.csv pred.csv --truth truth.csv --fail-under ap_change=0").out
    )
    run("score truth.csv pred.csv --fail-under ap50=0.75 --fail-under errors.class=1")
    failed = run("score truth.csv pred.csv --fail-under ap50=0.8 --fail-under ap_large=0 --json", 1)
    assert ["ap50 is 0.752475" in failed.err, "ap_large is undefined" in failed.err] == [True, True]
    assert json.loads(failed.out)["matched"] == 2
    (folder / "none.json").write_text("[]")
    assert "undefined" in run("compare none.json none.json --fail-under 0", 1).err


def test_the_terminal_tells_the_story_in_one_screen(run):
    lines = run("demo --boxes 20000").out.splitlines()
    assert len(lines) < 55 and max(map(len, lines)) <= 100
    assert [
        line for line in lines if line.startswith(("COCO rule", "At score >= 0.", "What to fix"))
    ][2]


def test_messages_name_flags_here_and_arguments_in_python(run, folder):
    (folder / "bare.txt").write_text("1 2 3 4\n")
    assert "(--pred-layout)" in run("score truth.csv bare.txt", 2).err
    with pytest.raises(boxloss.BadFileError, match=r"\(layout=\)") as caught:
        boxloss.read_boxes("bare.txt")
    assert caught.value.place == "bare.txt"


def test_convert_and_audit(run):
    assert "4 boxes on 2 images" in run("convert pred.csv -o pred.json").out
    assert json.loads(run("compare pred.csv pred.json --json").out)["agreement"] == 1
    assert "change the class" in run("audit truth.csv pred.json -o suspects.csv").out


def test_an_input_is_safe_behind_a_link_and_after_a_change_of_folder(run, folder, monkeypatch):
    run("convert pred.csv -o pred.parquet")
    (folder / "linked").mkdir()
    (folder / "linked/0.parquet").symlink_to("../pred.parquet")
    assert "is the input" in run("duplicates linked -o pred.parquet", 2).err
    findings = boxloss.score("truth.csv", "pred.csv")
    monkeypatch.chdir("linked")
    with pytest.raises(ValueError, match="is the input"):
        findings.write("boxes", "../truth.csv")


def test_no_detections_at_all(run, folder):
    (folder / "none.json").write_text("[]")
    for command in (
        "score truth.csv none.json",
        "compare none.json truth.csv",
        "duplicates none.json",
    ):
        run(f"{command} -o out.parquet --report out.html")
    assert json.loads(run("score truth.csv none.json --json").out)["missed"] == 3


def test_matrix(run):
    expected = boxloss.pairwise([row[2:] for row in TRUTH], [row[2:6] for row in PRED], "giou")
    run("matrix truth.csv pred.csv --metric giou -o dense.npy")
    np.testing.assert_array_equal(np.load("dense.npy"), expected)
    run("matrix truth.csv pred.csv --metric giou -o sparse.parquet")
    pairs = pyarrow.parquet.read_table("sparse.parquet").to_pydict()
    assert (pairs["row"], pairs["col"]) == ([0, 1, 2, 2], [0, 1, 2, 3])
    assert pairs["giou"] == expected[pairs["row"], pairs["col"]].tolist()


def test_export(run):
    run("export binary_focal_loss --set alpha=none --set gamma=1 --grad -o loss.onnx")
    assert [value.name for value in onnx.load("loss.onnx").graph.output] == ["loss", "grad"]
    assert "indices" in run("export ciou --mode best_match -o best.onnx").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("score truth.csv missing.json", "missing.json: No such file"),
        ("score truth.csv pred.csv -o ./pred.csv", "is the input"),
        ("score . pred.csv -o out.csv", "inside the input"),
        ("score truth.csv pred.csv -o out.xlsx", ".csv or .parquet"),
        ("score truth.csv pred.csv -o no/out.csv", "does not exist"),
        ("score truth.csv pred.csv --loss gio", "'giou'"),
        ("score truth.csv pred.csv --iou 50", "at most 1"),
        ("score truth.csv pred.csv --set k=1", "no parameters"),
        ("score truth.csv pred.csv --fail-under map=0.5", "no figure 'map'"),
        ("score truth.csv pred.csv --fail-under 0.5", "ap50=0.6"),
        ("score truth.csv pred.csv --protocol lvis", "neg_category_ids"),
        ("convert pred.csv -o pred.csv", "is the input"),
        ("export mpdiou -o x.onnx", "image_width"),
    ],
)
def test_bad_input_gets_one_line(run, folder, line, message):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    output = run(line, 2)
    assert message in output.err
    assert (output.out, output.err.count("\n")) == ("", 1)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_names_stay_text(run):
    printed = run("duplicates hostile.csv -o out.csv").out
    assert "\x1b" not in printed
    assert "\\x1b" in printed
    with open("out.csv", newline="") as file:
        assert next(csv.DictReader(file))["image"] == "'" + HOSTILE
    run("duplicates hostile.csv -o out.parquet")
    assert pyarrow.parquet.read_table("out.parquet")["image"].to_pylist() == [HOSTILE]


@pytest.mark.parametrize("name", ["out.csv", "out.parquet", "out.npy"])
@pytest.mark.parametrize("trouble", ["full disk", "Ctrl-C"])
def test_a_failed_write_leaves_the_old_file(folder, name, trouble):
    (folder / name).write_text("old")
    before = set(folder.iterdir())
    setup = {
        "full disk": "resource.setrlimit(resource.RLIMIT_FSIZE, (60, 60))",
        "Ctrl-C": "os.fsync = lambda _: signal.raise_signal(signal.SIGINT)",
    }
    script = f"""
        import os, resource, signal
        from boxloss._cli.main import main
        signal.signal(signal.SIGINT, signal.default_int_handler)
        {setup[trouble]}
        print(main(["matrix", "truth.csv", "pred.csv", "-o", "{name}"]))
    """
    assert run_python(script, PYTHONDONTWRITEBYTECODE="1") == (
        "2" if trouble == "full disk" else "130"
    )
    assert (folder / name).read_text() == "old"
    assert set(folder.iterdir()) == before


@pytest.mark.parametrize("ending", ["SIGHUP", "SIGTERM"])
def test_a_closed_terminal_or_a_kill_leaves_no_draft(folder, ending):
    before = set(folder.iterdir())
    script = f"""
        import os, signal, sys
        from boxloss._cli.main import main
        signal.signal(signal.{ending}, signal.SIG_DFL)
        os.fsync = lambda _: signal.raise_signal(signal.{ending})
        sys.argv[1:] = ["matrix", "truth.csv", "pred.csv", "-o", "out.npy"]
        print(main())
    """
    assert run_python(script, PYTHONDONTWRITEBYTECODE="1") == "130"
    assert set(folder.iterdir()) == before


def test_the_parser_offers_every_head():
    from boxloss._onnx_ops.heads import LAYOUTS

    from boxloss._cli.options import HEADS

    assert list(HEADS) == list(LAYOUTS)


def test_progress_shows_on_a_terminal_only():
    pytest.importorskip("tqdm")
    import termios

    command = [sys.executable, "-m", "boxloss", "score", "truth.csv", "pred.csv"]
    piped = subprocess.run(command, capture_output=True, check=True)
    assert piped.stderr == b""
    terminal, device = os.openpty()
    termios.tcsetwinsize(device, (24, 100))
    assert (
        subprocess.run(command, stdout=subprocess.PIPE, stderr=device, check=True).stdout
        == piped.stdout
    )
    assert b"Reading truth.csv" in os.read(terminal, 9999)


def test_help_imports_nothing_heavy():
    script = """
        import sys
        from boxloss._cli.main import build_parser
        print("score" in build_parser().format_help(), "numpy" in sys.modules)
    """
    assert run_python(script) == "True False"
