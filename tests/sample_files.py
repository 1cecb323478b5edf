"""One tiny dataset, written in each format."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet

SIZE = (200, 100)
IMAGES, CLASSES = ["a.jpg", "b.jpg", "empty.jpg"], ["cat", "dog"]
TRUTH = [
    ("a.jpg", "cat", 10, 10, 50, 50),
    ("a.jpg", "dog", 100.5, 20, 180, 90),
    ("b.jpg", "dog", 20, 30, 60, 80),
]
# A match of IoU 0.75, a dog called a cat, an exact match, and its duplicate.
PRED = [
    ("a.jpg", "cat", 10, 10, 50, 40, 0.9),
    ("a.jpg", "cat", 100.5, 20, 180, 90, 0.8),
    ("b.jpg", "dog", 20, 30, 60, 80, 0.7),
    ("b.jpg", "dog", 20, 30, 60, 79, 0.6),
]
HEADER = ["image", "label", "xmin", "ymin", "xmax", "ymax", "score"]


def csv_text(rows, separator=","):
    lines = [HEADER[: len(rows[0])], *rows]
    return "".join(separator.join(map(str, line)) + "\n" for line in lines)


def csv(folder, rows):
    (folder / "boxes.csv").write_text(csv_text(rows))
    return folder / "boxes.csv"


def coco(folder, rows):
    document = {
        "images": [
            {"id": 2**40 - k, "file_name": f"pictures/{name}", "width": SIZE[0], "height": SIZE[1]}
            for k, name in enumerate(IMAGES)
        ],
        "categories": [{"id": 9 - k, "name": name} for k, name in enumerate(CLASSES)],
        "annotations": [
            {
                "id": 100 + k,
                "image_id": 2**40 - IMAGES.index(image),
                "category_id": 9 - CLASSES.index(label),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
            }
            | ({"score": score[0]} if score else {})
            for k, (image, label, x1, y1, x2, y2, *score) in enumerate(rows)
        ],
    }
    (folder / "coco.json").write_text(json.dumps(document))
    return folder / "coco.json"


def voc(folder, rows):
    part = "<part><name>head</name><bndbox><xmin>1</xmin><ymin>1</ymin>"
    part += "<xmax>2</xmax><ymax>2</ymax></bndbox></part>"
    for image in IMAGES:
        objects = "".join(
            f"<object>{part}<name>{row[1]}</name><bndbox>"
            + "".join(
                f"<{tag}>{value}</{tag}>" for tag, value in zip(HEADER[2:6], row[2:], strict=False)
            )
            + "</bndbox></object>"
            for row in rows
            if row[0] == image
        )
        (folder / image).with_suffix(".xml").write_text(
            f"<annotation><filename>{image}</filename>{objects}</annotation>"
        )
    return folder


def cvat(folder, rows):
    box = '<box label="{1}" xtl="{2}" ytl="{3}" xbr="{4}" ybr="{5}"/>'
    images = (
        f'<image name="{image}">{"".join(box.format(*r) for r in rows if r[0] == image)}</image>'
        for image in IMAGES
    )
    (folder / "cvat.xml").write_text(f"<annotations>{''.join(images)}</annotations>")
    return folder / "cvat.xml"


def yolo(folder, rows):
    (folder / "data.yaml").write_text("names:\n  0: cat\n  1: dog\n")
    (labels := folder / "labels" / "val").mkdir(parents=True)
    for image in IMAGES:
        lines = [
            [
                CLASSES.index(label),
                (x1 + x2) / 400,
                (y1 + y2) / 200,
                (x2 - x1) / 200,
                (y2 - y1) / 100,
                *score,
            ]
            for name, label, x1, y1, x2, y2, *score in rows
            if name == image
        ]
        (labels / image).with_suffix(".txt").write_text(
            "".join(" ".join(map(str, line)) + "\n" for line in lines)
        )
    return labels


def open_images(folder, rows):
    lines = (
        f"{image[:-4]},{label},{x1 / 200},{x2 / 200},{y1 / 100},{y2 / 100},0\n"
        for image, label, x1, y1, x2, y2 in rows
    )
    (folder / "oi.csv").write_text(
        "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n" + "".join(lines)
    )
    return folder / "oi.csv"


def parquet(folder, rows):
    table = pa.table(dict(zip(HEADER, map(list, zip(*rows, strict=True)), strict=False)))
    pyarrow.parquet.write_table(table, folder / "boxes.parquet", row_group_size=2)
    return folder / "boxes.parquet"


def npz(folder, rows):
    arrays = {"xyxy": [row[2:6] for row in rows], "label": [row[1] for row in rows]}
    np.savez(
        folder / "boxes.npz",
        image=[IMAGES.index(row[0]) for row in rows],
        image_names=IMAGES,
        **arrays,
    )
    return folder / "boxes.npz"


WRITERS = (csv, coco, voc, cvat, yolo, open_images, parquet, npz)


def write(writer, folder, rows):
    folder.mkdir(exist_ok=True)
    return writer(folder, rows)
