"""What calls return, and how each is read from its response."""

from dataclasses import dataclass
from typing import NamedTuple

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


@dataclass(frozen=True)
class Detection:
    class_id: int
    class_name: str
    probability: float
    box: Box


class Classifications(list[Classification]):
    """One picture's classes, best first."""

    model_version: str


class Detections(list[Detection]):
    """One picture's objects, best first. `width` and `height` are the upright picture's."""

    model_version: str
    width: int
    height: int


class Outputs(dict[str, _tensors.Array]):
    """A model's outputs by name, in the model's order."""

    model_version: str


@dataclass(frozen=True)
class TensorInfo:
    name: str
    dtype: str
    """NumPy's name for the element type."""
    shape: tuple[int | str | None, ...]
    """A size that each request chooses is its name, or None if it has none."""
    layout: str
    """NCHW, NHWC, CHW or HWC for a picture; otherwise empty."""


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


def read_classifications(response: predictor_pb2.ClassifyResponse) -> list[Classifications]:
    pictures = []
    for result in response.results:
        picture = Classifications(
            Classification(best.class_id, best.class_name, best.probability)
            for best in result.classes
        )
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


def read_outputs(response: predictor_pb2.PredictResponse) -> Outputs:
    outputs = Outputs((tensor.name, _tensors.from_proto(tensor)) for tensor in response.outputs)
    outputs.model_version = response.model_version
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
    )


def _read_detection(found: object_detector_pb2.Detection) -> Detection:
    box = Box(found.box.x_min, found.box.y_min, found.box.x_max, found.box.y_max)
    return Detection(found.class_id, found.class_name, found.probability, box)


def _read_tensor_info(tensor: models_pb2.TensorInfo) -> TensorInfo:
    names = dict(enumerate(tensor.size_names))
    shape = tuple(
        size if size >= 0 else names.get(axis) or None for axis, size in enumerate(tensor.shape)
    )
    return TensorInfo(tensor.name, _tensors.DTYPE_NAMES[tensor.dtype], shape, tensor.layout)
