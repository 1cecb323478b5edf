"""`Detector`: pictures in, a `BoxTable` out."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any

import numpy as np
import onnx

from .._arrays.inputs import as_count
from .._arrays.scenes import Progress
from .._files.builder import build
from .._files.catalog import texts
from .._files.errors import BadFileError
from .._files.folders import list_folder
from .._files.pictures import open_picture
from .._files.raw import Columns, Facts, PathLike, RawTable
from .._files.reading import Names, as_request
from .._files.table import BoxTable
from .._formulas.column_names import CORNERS, EDGES
from .._machine import default_threads
from .._onnx_ops.recognition import filled_batch, find_head, metadata_of
from .._onnx_ops.sessions import load_model, model_source, open_session
from .._types import Array
from .._wording import option
from .decoding import Decoding, Detections
from .feeding import Placed, find_feeding, settings_beside
from .sources import Model

_BATCH_SIZES = {"cpu": 2, "cuda": 8}
_MOST_DECODERS = 8


def _named(images: Any) -> list[tuple[Any, Any]]:
    """Each picture with its name: a path below the folder, a key, a path, or else a position."""
    if isinstance(images, str | os.PathLike) and os.path.isdir(images):
        listing = list_folder(os.fspath(images))
        if not listing.pictures:
            raise BadFileError(images, "it holds no pictures")
        return list(zip(listing.pictures, listing.paths(listing.pictures), strict=True))
    if isinstance(images, Mapping):
        return list(images.items())
    if getattr(images, "ndim", 0) == 3 and images.shape[0] in (1, 3, 4) and images.shape[2] > 4:
        raise ValueError(f"a picture's channels go last, but its shape is {tuple(images.shape)}")
    is_one = isinstance(images, str | os.PathLike) or hasattr(images, "getbands")
    is_one = is_one or (getattr(images, "ndim", 0) in (2, 3) and images.shape[2:] <= (4,))
    return [
        (os.fspath(own) if isinstance(own, str | os.PathLike) else position, own)
        for position, own in enumerate([images] if is_one else images)
    ]


class Detector(Model):
    """An ONNX detector, with everything between pictures and their boxes.

    Parameters
    ----------
    model : ModelProto or path
    device : {"auto", "cpu", "cuda", "cuda:N"}
    layout, output, classes, fmt : optional
        The head, as for `attach_loss`.
    min_score : float
        Detections must score more. The default is low, as AP needs.
    nms_iou : float
        For heads that need NMS, which is done within each class.
    max_detections : int
        For each picture; 0 lifts the cap.
    resize : {"letterbox", "stretch", "fit", "none"}, optional
        "fit" keeps the shape, within limits for the short and the long side. By default, what
        models with this head are trained with.
    size : int or (width, height), optional
        For a model that takes any size.
    mean, std : float or three floats, optional
        Of red, green and blue, for pixels from 0 to 1.
    names : path, list or dict, optional
        Of the classes, in place of those in the metadata.
    batch_size : int, optional
        For a model that takes any.

    Attributes
    ----------
    device, why_not_cuda
        As for `Scorer`.
    layout : str
    """

    def __init__(
        self,
        model: onnx.ModelProto | PathLike,
        device: str = "auto",
        *,
        layout: str | None = None,
        output: str | None = None,
        classes: int | None = None,
        fmt: str | None = None,
        min_score: float = 0.001,
        nms_iou: float = 0.7,
        max_detections: int = 300,
        resize: str | None = None,
        size: int | tuple[int, int] | None = None,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        names: Names = None,
        batch_size: int | None = None,
    ) -> None:
        proto = model if isinstance(model, onnx.ModelProto) else load_model(model)
        self._path = None if isinstance(model, onnx.ModelProto) else os.fspath(model)
        head, metadata = find_head(proto, layout, output, fmt, classes), metadata_of(proto)
        self.layout = head.layout_name
        for name, value in (("min_score", min_score), ("nms_iou", nms_iou)):
            if not 0 <= value <= 1:
                raise ValueError(f"{option(name)} must be from 0 to 1, not {value:g}")
        cap = as_count(max_detections, "max_detections") if max_detections else 0
        self._decoding = Decoding(head, min_score, nms_iou, cap)
        if names is None and isinstance(metadata.get("names"), dict | list):
            names = metadata["names"]
        elif names is None and head.layout.lineage == "detr":
            labels = settings_beside(self._path, "config.json").get("id2label", {})
            names = {int(number): name for number, name in labels.items()} or None
        self._request = as_request(names=names)

        opened = open_session(model_source(model), device, wholly=False)
        self._session, self.device = opened.session, opened.device
        self.why_not_cuda = opened.why_not_cuda
        stated = settings_beside(self._path, "preprocessor_config.json")
        inputs = self._session.get_inputs()
        self._feeding = find_feeding(inputs, head, metadata, stated, resize, size, mean, std)
        wanted = as_count(
            _BATCH_SIZES[self.device] if batch_size is None else batch_size, "batch_size"
        )
        wanted = min(wanted, filled_batch(metadata) or wanted)
        batch, uniform = self._feeding.batch, self._feeding.resize in ("letterbox", "stretch")
        self._batch_size = 1
        if batch and uniform and head.batched:
            self._batch_size = batch if isinstance(batch, int) else wanted

    def __repr__(self) -> str:
        return f"<Detector: {self.layout} on {self.device}, {self._feeding.resize}>"

    def _prepared(self, pictures: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Array, Placed]]:
        """In order. Threads decode a bounded number ahead, while the model runs."""

        def prepare(name: Any, picture: Any) -> tuple[Array, Placed]:
            return self._feeding.prepare(open_picture(picture, name))

        threads = min(default_threads(), _MOST_DECODERS)
        waiting: deque[Future[tuple[Array, Placed]]] = deque()
        with ThreadPoolExecutor(threads) as pool:
            for name, picture in pictures:
                waiting.append(pool.submit(prepare, name, picture))
                if len(waiting) > 2 * self._batch_size + threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

    def _detections(self, pictures: list[tuple[Any, Any]]) -> Iterator[tuple[Detections, Placed]]:
        head, prepared, names = self._decoding.head, self._prepared(pictures), iter(pictures)
        while batch := list(islice(prepared, self._batch_size)):
            arrays, places = zip(*batch, strict=True)
            outputs = self._session.run(
                head.outputs, self._feeding.inputs(arrays, places[0].canvas)
            )
            decoded = self._decoding.decode(dict(zip(head.outputs, outputs, strict=True)))
            for placed, (name, _) in zip(places, names, strict=False):
                try:
                    found = next(decoded)
                except ValueError as error:
                    raise ValueError(f"{self._path or 'the model'}, on {name}: {error}") from None
                corners = placed.to_picture(found.corners, bool(head.layout.normalized))
                if (
                    self._feeding.resize == "letterbox" and not head.rotated
                ):  # no box reaches into the padding
                    corners = corners.clip(0, placed.size * 2)
                yield found._replace(corners=corners), placed

    def predict(self, images: Any, *, progress: Progress = None) -> BoxTable:
        """The boxes, in each picture's own pixels. Pictures with none are listed too.

        `images` is a folder, a picture, or a list or dict of pictures. A picture is a path, a
        Pillow image or an RGB array of bytes. One that cannot be read raises `BadFileError`.
        """
        pictures = _named(images)
        edges = CORNERS if self._decoding.head.rotated else EDGES["xyxy"]
        parts = [Detections(np.empty((0, len(edges))), np.empty(0), np.empty(0, np.intp))]
        sizes = np.empty((len(pictures), 2))
        for done, (found, placed) in enumerate(self._detections(pictures)):
            parts.append(found)
            sizes[done] = placed.size
            if progress:
                progress(done + 1, len(pictures))
        corners, scores, labels = map(np.concatenate, zip(*parts, strict=True))
        owners = np.arange(len(pictures)).repeat([len(part.scores) for part in parts[1:]])
        columns = dict(zip(edges, corners.T, strict=True))
        if self._decoding.head.layout.scores:
            columns |= {"score": scores, "class_id": labels}
        names, source = texts([name for name, _ in pictures]), self._path or "the model"
        listed = {"image": names, "image_width": sizes[:, 0], "image_height": sizes[:, 1]}
        raw = RawTable(
            source,
            Columns.of(columns, lambda row: f"{source}, on {names[owners[row]]}"),
            Columns.of(listed, lambda row: str(names[row])),
            owners,
            facts=Facts("model", (os.path.abspath(source),) if self._path else ()),
        )
        return build(raw, self._request)
