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


def _json(path, document):
    path.write_text(json.dumps(document))
    return path


def _on(image, rows):
    return [row[1:6] for row in rows if row[0] == image]


def labelme(folder, rows):
    for image in IMAGES:
        shapes = [
            {"label": label, "points": [[x2, y1], [x1, y2]], "shape_type": "rectangle"}
            for label, x1, y1, x2, y2 in _on(image, rows)
        ]
        _json(
            (folder / image).with_suffix(".json"), {"shapes": shapes, "imagePath": f"..\\{image}"}
        )
    return folder


def label_studio(folder, rows):
    def region(label, x1, y1, x2, y2):
        value = {"x": x1 / 2, "y": y1, "width": (x2 - x1) / 2, "height": y2 - y1, "rotation": 0}
        return {
            "original_width": 200,
            "original_height": 100,
            "value": value | {"rectanglelabels": [label]},
        }

    tasks = [
        {
            "data": {"image": f"/data/upload/3/0a1b2c3d-{image}"},
            "annotations": [{"result": [region(*box) for box in _on(image, rows)]}],
        }
        for image in IMAGES
    ]
    return _json(folder / "export.json", tasks)


def createml(folder, rows):
    def box(label, x1, y1, x2, y2):
        sides = {"width": x2 - x1, "height": y2 - y1}
        return {"label": label, "coordinates": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, **sides}}

    images = [
        {"image": name, "annotations": [box(*own) for own in _on(name, rows)]} for name in IMAGES
    ]
    return _json(folder / "createml.json", images)


def crowdhuman(folder, rows):
    def line(image):
        boxes = [
            {"tag": tag, "fbox": [x1, y1, x2 - x1, y2 - y1]}
            for tag, x1, y1, x2, y2 in _on(image, rows)
        ]
        return json.dumps({"ID": image[:-4], "gtboxes": boxes}) + "\n"

    (folder / "val.odgt").write_text("".join(map(line, IMAGES)))
    return folder / "val.odgt"


def supervision(folder, rows):
    keys = ("image", "class_name", "x_min", "y_min", "x_max", "y_max", "confidence")
    return _json(
        folder / "sink.json",
        [dict(zip(keys, (*row, ""), strict=False)) | {"tracker_id": ""} for row in rows],
    )


def kitti(folder, rows):
    for image in IMAGES:
        lines = [
            "{} 0.00 0 -1.5 {} {} {} {} 1.5 1.6 3.9 1 1 20 -1.6\n".format(*box)
            for box in _on(image, rows)
        ]
        (folder / image).with_suffix(".txt").write_text("".join(lines))
    return folder


def hugging_face(folder, rows):
    def objects(image):
        boxes = [[x1, y1, x2 - x1, y2 - y1] for _, x1, y1, x2, y2 in _on(image, rows)]
        labels = [CLASSES.index(box[0]) for box in _on(image, rows)]
        return {"bbox": boxes, "category": labels, "area": [box[2] * box[3] for box in boxes]}

    labels = {"feature": {"names": CLASSES, "_type": "ClassLabel"}, "_type": "List"}
    features = json.dumps({"info": {"features": {"objects": {"category": labels}}}})
    columns = {
        "image": [{"bytes": b"picture", "path": image} for image in IMAGES],
        "width": [SIZE[0]] * len(IMAGES),
        "height": [SIZE[1]] * len(IMAGES),
        "objects": list(map(objects, IMAGES)),
    }
    pyarrow.parquet.write_table(
        pa.table(columns, metadata={"huggingface": features}), folder / "val.parquet"
    )
    return folder / "val.parquet"


def list_column(folder, rows):
    lines = (f'{image},{label},"{list(box[:4])}"\n' for image, label, *box in rows)
    (folder / "lists.csv").write_text("image_id,label,xyxy\n" + "".join(lines))
    return folder / "lists.csv"


def ultralytics(folder, rows):
    from PIL import Image

    yolo(folder, rows)
    for split in ("train", "val"):
        (folder / "images" / split).mkdir(parents=True)
    for image in IMAGES:
        Image.new("RGB", SIZE).save(folder / "images/val" / image)
    (folder / "data.yaml").write_text(
        "path: /moved/away\ntrain: images/train\nval: images/val\nnames: [cat, dog]\n"
    )
    return folder / "data.yaml"


WRITERS = (
    csv,
    coco,
    voc,
    cvat,
    yolo,
    open_images,
    parquet,
    npz,
    labelme,
    label_studio,
    createml,
    crowdhuman,
    supervision,
    kitti,
    hugging_face,
    list_column,
    ultralytics,
)


def write(writer, folder, rows):
    folder.mkdir(exist_ok=True)
    return writer(folder, rows)
