"""The README's chart, drawn from the tables in docs/benchmarks.md."""

import matplotlib.pyplot as plt

CASES = (
    "iou 10 x 10",
    "iou 100 x 100",
    "iou 1000 x 1000",
    "ciou 1000 x 1000",
    "grouped, 50,000 images of about 100 x 7",
    "overlaps, 1M x 1M",
    "nms, 200,000 boxes, 10 an object",
    "match, 1M detections on 60,000 images",
    "giou loss, 2,000,000 pairs",
    "ciou loss, 2,000,000 pairs, with gradient",
)
WRITTEN_BY_USERS = ("fused PyTorch", "a Numba loop")


def draw(docs):
    rows = [
        line.strip("| ").split(" | ") for line in (docs / "benchmarks.md").read_text().splitlines()
    ]
    # For each case, the fastest library, and then any code of a skilled user's.
    measured = [row for case in CASES for row in rows[::-1] if row[0] == case]
    ratios = [float(row[-1].rstrip("x")) for row in measured]
    colours = ["#e08a1e" if row[2] in WRITTEN_BY_USERS else "#2b8fdb" for row in measured]
    with plt.rc_context({"svg.fonttype": "none", "svg.hashsalt": "boxloss", "font.size": 9}):
        figure, axes = plt.subplots(figsize=(8, 4), layout="constrained")
        bars = axes.barh(
            range(len(ratios)), ratios, color=colours, tick_label=[row[0] for row in measured]
        )
        axes.bar_label(
            bars, [f"{row[-1]}  {row[2].replace('`', '')}" for row in measured], padding=4
        )
        axes.set(
            xlim=(0, max(ratios, default=1) * 1.6),
            xticks=[],
        )
        figure.suptitle(
            "Times faster than the fastest library (blue) and a skilled user's code (orange)"
        )
        axes.invert_yaxis()
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        figure.savefig(docs / "speed.svg", metadata={"Date": None})
