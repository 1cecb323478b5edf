"""From a picture to a model's input, and the way back for its boxes."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .._onnx_ops.heads import Head
from .._onnx_ops.tensors import dtype_of
from .._types import Array
from .._wording import check_choice, option

RESIZES = ("letterbox", "stretch", "fit", "none")
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_YOLO_SIZE, _YOLO_GREY, _DETR_SIDES = (640, 640), 114, (800, 1333)


class Placed(NamedTuple):
    """Where a picture lies in the model's input. Each is (x, y)."""

    size: tuple[int, int]  # its own
    scaled: tuple[int, int]
    offset: tuple[int, int]
    canvas: tuple[int, int]

    def to_picture(self, corners: Array, normalized: bool) -> Array:
        points = corners.reshape(-1, 2) * (self.canvas if normalized else (1, 1))
        return np.asarray((points - self.offset) * self.size / self.scaled).reshape(corners.shape)


class Feeding(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    batch: int | str | None  # a fixed size, the name of a free one, or None for no such axis
    channels: int
    channels_last: bool
    resize: str
    size: tuple[int, int]  # width and height; for "fit", the limits of the short and long side
    mean: Array
    std: Array
    mask: tuple[str, np.dtype[Any], list[Any]] | None  # DETR's second input

    def place(self, size: tuple[int, int]) -> Placed:
        if self.resize in ("stretch", "none"):
            scaled = self.size if self.resize == "stretch" else size
            return Placed(size, scaled, (0, 0), scaled)
        if self.resize == "fit":  # rounded as transformers does it
            short = min(self.size[0], self.size[1] * min(size) / max(size))
            sides = max(round(short), 1), max(int(short * max(size) / min(size)), 1)
            scaled = sides if size[0] <= size[1] else (sides[1], sides[0])
            return Placed(size, scaled, (0, 0), scaled)
        ratio = min(self.size[0] / size[0], self.size[1] / size[1])
        width, height = (max(round(side * ratio), 1) for side in size)
        offset = (self.size[0] - width) // 2, (self.size[1] - height) // 2
        return Placed(size, (width, height), offset, self.size)

    def prepare(self, picture: Any) -> tuple[Array, Placed]:
        from PIL import Image, ImageOps

        placed = self.place(picture.size)
        picture = picture.resize(placed.scaled, Image.Resampling.BILINEAR)
        if placed.scaled != placed.canvas:
            far = np.subtract(placed.canvas, placed.scaled) - placed.offset
            picture = ImageOps.expand(picture, (*placed.offset, *far.tolist()), (_YOLO_GREY,) * 3)
        pixels = np.atleast_3d(np.asarray(picture if self.channels == 3 else picture.convert("L")))
        planes = np.ascontiguousarray(pixels.transpose(2, 0, 1), np.float32)
        if self.dtype.kind == "f":
            planes /= 255
            planes -= self.mean[: self.channels, None, None]
            planes /= self.std[: self.channels, None, None]
        planes = planes.transpose(1, 2, 0) if self.channels_last else planes
        return np.ascontiguousarray(planes, self.dtype), placed

    def inputs(self, arrays: Sequence[Array], canvas: tuple[int, int]) -> dict[str, Array]:
        """A fixed batch is filled up with the last picture."""
        count = self.batch if isinstance(self.batch, int) else len(arrays)
        batch = np.stack([*arrays, *[arrays[-1]] * (count - len(arrays))])
        inputs = {self.name: batch[0] if self.batch is None else batch}
        if self.mask:
            name, dtype, declared = self.mask
            sizes = zip(declared, (count, *canvas[::-1]), strict=True)
            inputs[name] = np.ones(
                [own if isinstance(own, int) else free for own, free in sizes], dtype
            )
        return inputs


def settings_beside(model: object, name: str) -> Mapping[str, Any]:
    """A file that Hugging Face's exporter leaves beside a model, or in the folder above onnx/."""
    if isinstance(model, str | Path):
        folder = Path(model).parent
        folders = [folder, folder.parent] if folder.name == "onnx" else [folder]
        for path in (own / name for own in folders):
            if path.is_file():
                try:
                    return dict(json.loads(path.read_bytes()))
                except (ValueError, TypeError) as error:
                    raise ValueError(f"{path}: not a JSON object: {error}") from None
    return {}


def _usual_scaling(
    head: Head, stated: Mapping[str, Any]
) -> tuple[Sequence[float], Sequence[float]]:
    """The mean and deviation, for pixels from 0 to 1."""
    if head.layout.lineage != "detr" or stated.get("do_normalize") is False:
        return (0.0,), (1.0,)
    if head.layout.activation == "sigmoid" and not stated:
        raise ValueError(
            "models with this head differ in how they normalise pictures: give "
            f"{option('mean')} and {option('std')}, 0 and 1 for RT-DETR, or keep the export's "
            "preprocessor_config.json beside the model"
        )
    return stated.get("image_mean", _IMAGENET[0]), stated.get("image_std", _IMAGENET[1])


def _usual_size(
    head: Head, metadata: Mapping[str, Any], stated: Mapping[str, Any]
) -> tuple[str, tuple[int, int]]:
    """How to resize, and to what, where the model takes any size."""
    if head.layout.lineage == "torchvision":  # it resizes for itself
        return "none", (0, 0)
    if head.layout.lineage == "yolo":
        height, width = np.broadcast_to(metadata.get("imgsz", _YOLO_SIZE), 2).tolist()
        return "letterbox", (width, height)
    sizes = stated["size"] if isinstance(stated.get("size"), dict) else {}
    if "width" in sizes:
        return "stretch", (sizes["width"], sizes["height"])
    short = sizes.get("shortest_edge", _DETR_SIDES[0])
    return "fit", (short, sizes.get("longest_edge", _DETR_SIDES[1]))


def find_feeding(
    inputs: Sequence[Any],
    head: Head,
    metadata: Mapping[str, Any],
    stated: Mapping[str, Any],
    resize: str | None,
    size: int | tuple[int, int] | None,
    mean: float | Sequence[float] | None,
    std: float | Sequence[float] | None,
) -> Feeding:
    """`inputs` are a session's, and `stated` is the preprocessor's configuration, if any."""
    masks = [own for own in inputs if own.name == "pixel_mask"]
    pictures = [own for own in inputs if own not in masks]
    if len(pictures) != 1 or len(pictures[0].shape) not in (3, 4):
        listed = ", ".join(f"{own.name} {own.shape}" for own in inputs)
        raise ValueError(f"the model must take just pictures, of three or four axes, not {listed}")
    shape = pictures[0].shape
    channels_last = shape[-1] in (1, 3) and shape[-3] not in (1, 3)
    channels, height, width = (shape[-1], *shape[-3:-1]) if channels_last else shape[-3:]
    usual_resize, sides = _usual_size(head, metadata, stated)
    given = None if size is None else tuple(np.broadcast_to(size, 2).tolist())
    fixed = isinstance(width, int) and isinstance(height, int)
    if fixed and (given not in (None, (width, height)) or resize in ("fit", "none")):
        raise ValueError(f"the model takes only {width} x {height}, by letterbox or stretch")
    if fixed or given:
        sides = given or (width, height)
        usual_resize = "letterbox" if usual_resize == "letterbox" else "stretch"
    elif resize not in (None, "none", usual_resize) and usual_resize in ("fit", "none"):
        raise ValueError(f"the model takes any size, so give one to {resize} to ({option('size')})")
    usual = _usual_scaling(head, stated) if mean is None or std is None else (mean, std)
    scaling = [
        np.broadcast_to(np.array(usual[k] if own is None else own, np.float32), 3)
        for k, own in enumerate((mean, std))
    ]
    if (given and min(given) < 1) or not (scaling[1] > 0).all():
        raise ValueError("the size and std must be positive")
    if scaling[0].max() > 1 or scaling[1].max() > 10:
        raise ValueError("mean and std are for pixels from 0 to 1: divide them by 255")
    return Feeding(
        pictures[0].name,
        dtype_of(pictures[0].type),
        (shape[0] or "?") if len(shape) == 4 else None,
        1 if channels == 1 else 3,
        channels_last,
        check_choice("resize", resize or usual_resize, RESIZES),
        sides,
        scaling[0],
        scaling[1],
        (masks[0].name, dtype_of(masks[0].type), masks[0].shape) if masks else None,
    )
