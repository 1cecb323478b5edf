"""Small random datasets, crowded onto a coarse grid so that ties and exact thresholds occur."""

import json

import numpy as np


def coco_pair(seed, images=6, classes=3, objects=40, found=120, unit=8.0, flags=("iscrowd",)):
    """A COCO document and a list of results."""
    rng = np.random.default_rng(seed)

    def box():
        corner, sides = rng.integers(0, 6, 2), rng.choice([1, 2, 3, 4, 4, 6, 8, 12, 16], 2)
        return {
            "image_id": int(rng.integers(1, images + 1)),
            "category_id": int(rng.integers(1, classes + 1)),
            "bbox": [round(float(value * unit), 6) for value in (*corner, *sides)],
        }

    truth = [box() | {"id": k + 1} for k in range(objects)]
    for own in truth:
        own["area"] = own["bbox"][2] * own["bbox"][3] * float(rng.choice([1, 0.5]))
        own |= {"iscrowd": 0} | {flag: int(rng.random() < 0.15) for flag in flags}
    results = []
    for _ in range(found):
        own = box()
        if truth and rng.random() < 0.7:
            near = truth[rng.integers(len(truth))]
            nudge = rng.choice([0, 0, 0, 0, 1, -1], 4) * unit
            own["bbox"] = [round(float(value), 6) for value in near["bbox"] + nudge]
            own["image_id"] = near["image_id"]
            own["category_id"] = near["category_id"] if rng.random() < 0.8 else own["category_id"]
        if rng.random() < 0.03:
            own["bbox"][2] *= -1
            own["bbox"][3] *= int(rng.choice([1, -1]))
        results.append(own | {"score": int(rng.integers(1, 20)) / 20})
    document = {
        "info": {},
        "images": [{"id": int(k), "file_name": f"{k}.jpg"} for k in rng.permutation(images) + 1],
        "categories": [{"id": k, "name": f"class {k}"} for k in range(1, classes + 1)],
        "annotations": truth,
    }
    return document, results


def saved(folder, document, results):
    paths = folder / "truth.json", folder / "results.json"
    for path, content in zip(paths, (document, results), strict=True):
        path.write_text(json.dumps(content))
    return paths


def corners(record):
    x, y, width, height = record["bbox"]
    return x, y, x + width, y + height
