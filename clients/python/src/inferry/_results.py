"""What calls return, and how each is read from its response."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from inferry import _tensors
from inferry.v1 import models_pb2, object_detector_pb2, predictor_pb2


class Box(NamedTuple):
    """In pixels from the upright picture's top left corner."""

    x_min: float
    y_min: float
    x_max: float
    y_max: float


@dataclass(frozen=True)
class Classification:
    class_id: int
    class_name: str
    probability: float


class Point(NamedTuple):
    x: float
    y: float


class Keypoint(NamedTuple):
    x: float
    y: float
    score: float


@dataclass(frozen=True)
class Mask:
    """COCO's run-length encoding, uncompressed."""

    size: tuple[int, int]
    """The picture's height, then its width."""
    counts: tuple[int, ...] = field(repr=False)

    def to_array(self) -> npt.NDArray[np.bool_]:
        """True for each pixel of the picture that is in the mask."""
        inside = np.arange(len(self.counts)) % 2 == 1
        return np.repeat(inside, self.counts).reshape(self.size, order="F")


@dataclass(frozen=True, repr=False)
class Detection:
    """The fields after `box` are empty unless the model or the pipeline gives them."""

    class_id: int
    class_name: str
    probability: float
    box: Box
    keypoints: tuple[Keypoint, ...] = ()
    polygon: tuple[Point, ...] = ()
    mask: Mask | None = None
    text: str | None = None
    text_probability: float | None = None
    classes: tuple[Classification, ...] = ()
    embedding: tuple[float, ...] = ()
    detections: tuple["Detection", ...] = ()

    def __repr__(self) -> str:
        given = (f"{name}={x!r}" for name, x in vars(self).items() if x not in (None, ()))
        return f"Detection({', '.join(given)})"


class Classifications(list[Classification]):
    """One picture's classes, best first."""

    model_version: str


class Detections(list[Detection]):
    """One picture's objects, best first. `width` and `height` are the upright picture's."""

    model_version: str
    width: int
    height: int


@dataclass(frozen=True)
class Entity:
    """`text` is `original[start:end]`."""

    class_id: int
    class_name: str
    probability: float
    start: int
    end: int
    text: str


@dataclass(frozen=True)
class ClassifiedText:
    classes: tuple[Classification, ...]
    """Best first. A model that classifies tokens gives entities instead."""
    entities: tuple[Entity, ...]
    tokens: int
    """How many the model read, with its special ones."""
    truncated: bool
    """Whether the text was cut to the model's length."""
    model_version: str


# Arrays have no equality that is one bool.
@dataclass(frozen=True, eq=False)
class Embedding:
    """One text's or picture's vector. `tokens` and `truncated` are as in ClassifiedText."""

    values: npt.NDArray[np.float32]
    tokens: int
    truncated: bool
    model_version: str


class Embeddings(list[Embedding]):
    """One for each text or picture, in order. Their vectors are the rows of `values`."""

    values: npt.NDArray[np.float32]
    model_version: str


@dataclass(frozen=True)
class RankedDocument:
    index: int
    """Its place among the documents that you gave."""
    score: float
    text: str
    tokens: int
    """Of the query and the document together."""
    truncated: bool


class Ranking(list[RankedDocument]):
    """Documents, best first. `truncated_documents` also counts those that `top_k` left out."""

    truncated_documents: int
    model_version: str


class Placement(NamedTuple):
    """The pixel x of an upright picture went to `x * scale_x + offset_x` of the input."""

    width: int
    height: int
    scale_x: float
    scale_y: float
    offset_x: int
    offset_y: int


class Outputs(dict[str, _tensors.Array]):
    """A model's outputs by name, in the model's order. `placements` has one for each picture."""

    model_version: str
    placements: tuple[Placement, ...]


class Quantization(NamedTuple):
    """The integer q stands for `(q - zero_point) * scale`."""

    scale: float
    zero_point: int


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    """NumPy's name for the element type."""
    shape: tuple[int | str | None, ...]
    """A size that each request chooses is its name, or None if it has none."""
    layout: str
    """NCHW, NHWC, CHW or HWC for a picture; otherwise empty."""
    quantization: Quantization | None = None


@dataclass(frozen=True)
class ModelInfo:
    name: str
    version: str
    ready: bool
    error: str
    """Why the model is not ready."""
    inputs: tuple[TensorInfo, ...]
    outputs: tuple[TensorInfo, ...]
    tasks: tuple[str, ...]
    batchable: bool
    labels: tuple[str, ...]
    """Class names by class id. Only `describe` fills them in."""
    max_tokens: int = 0
    """The most that it reads of a text or a pair, or 0 if it takes no texts."""
    dimensions: int = 0
    """Of an embedding, or else 0."""
    prompt_names: tuple[str, ...] = ()


def read_classifications(response: predictor_pb2.ClassifyResponse) -> list[Classifications]:
    pictures = []
    for result in response.results:
        picture = Classifications(map(_read_class, result.classes))
        picture.model_version = response.model_version
        pictures.append(picture)
    return pictures


def read_detections(response: object_detector_pb2.DetectResponse) -> list[Detections]:
    pictures = []
    for result in response.results:
        picture = Detections(map(_read_detection, result.detections))
        picture.model_version = response.model_version
        picture.width, picture.height = result.width, result.height
        pictures.append(picture)
    return pictures


def read_classified_texts(response: predictor_pb2.ClassifyResponse) -> list[ClassifiedText]:
    return [
        ClassifiedText(
            classes=tuple(map(_read_class, result.classes)),
            entities=tuple(map(_read_entity, result.text.entities)),
            tokens=result.text.tokens,
            truncated=result.text.truncated,
            model_version=response.model_version,
        )
        for result in response.results
    ]


def read_embeddings(response: predictor_pb2.EmbedResponse) -> Embeddings:
    rows = np.array([result.values for result in response.results], np.float32)
    embeddings = Embeddings(
        Embedding(row, result.tokens, result.truncated, response.model_version)
        for row, result in zip(rows, response.results, strict=True)
    )
    embeddings.values, embeddings.model_version = rows, response.model_version
    return embeddings


def read_ranking(response: predictor_pb2.RerankResponse, documents: Sequence[str]) -> Ranking:
    ranking = Ranking(
        RankedDocument(each.index, each.score, documents[each.index], each.tokens, each.truncated)
        for each in response.results
    )
    ranking.truncated_documents = response.truncated_documents
    ranking.model_version = response.model_version
    return ranking


def read_outputs(response: predictor_pb2.PredictResponse) -> Outputs:
    outputs = Outputs((tensor.name, _tensors.from_proto(tensor)) for tensor in response.outputs)
    outputs.model_version = response.model_version
    outputs.placements = tuple(
        Placement(p.width, p.height, p.scale_x, p.scale_y, p.offset_x, p.offset_y)
        for p in response.placements
    )
    return outputs


def read_model(model: models_pb2.ModelInfo) -> ModelInfo:
    return ModelInfo(
        name=model.name,
        version=model.version,
        ready=model.ready,
        error=model.error,
        inputs=tuple(map(_read_tensor_info, model.inputs)),
        outputs=tuple(map(_read_tensor_info, model.outputs)),
        tasks=tuple(model.tasks),
        batchable=model.batchable,
        labels=tuple(model.labels),
        max_tokens=model.text.max_tokens,
        dimensions=model.text.dimensions,
        prompt_names=tuple(model.text.prompt_names),
    )


def _read_class(best: predictor_pb2.Classification) -> Classification:
    return Classification(best.class_id, best.class_name, best.probability)


def _read_entity(found: predictor_pb2.Entity) -> Entity:
    return Entity(
        found.class_id, found.class_name, found.probability, found.start, found.end, found.text
    )


def _read_detection(found: object_detector_pb2.Detection) -> Detection:
    box = Box(found.box.x_min, found.box.y_min, found.box.x_max, found.box.y_max)
    mask = None
    if found.HasField("mask"):
        height, width = found.mask.size
        mask = Mask((height, width), tuple(found.mask.counts))
    has_text = found.HasField("text")
    return Detection(
        found.class_id,
        found.class_name,
        found.probability,
        box,
        keypoints=tuple(Keypoint(point.x, point.y, point.score) for point in found.keypoints),
        polygon=tuple(Point(corner.x, corner.y) for corner in found.polygon),
        mask=mask,
        text=found.text if has_text else None,
        text_probability=found.text_probability if has_text else None,
        classes=tuple(map(_read_class, found.classes)),
        embedding=tuple(found.embedding),
        detections=tuple(map(_read_detection, found.detections)),
    )


def _read_tensor_info(tensor: models_pb2.TensorInfo) -> TensorInfo:
    names = dict(enumerate(tensor.size_names))
    shape = tuple(
        size if size >= 0 else names.get(axis) or None for axis, size in enumerate(tensor.shape)
    )
    levels = None
    if tensor.HasField("quantization"):
        levels = Quantization(tensor.quantization.scale, tensor.quantization.zero_point)
    return TensorInfo(tensor.name, _tensors.DTYPE_NAMES[tensor.dtype], shape, tensor.layout, levels)
