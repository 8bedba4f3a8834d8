"""Blocking and asyncio clients for the Inferry inference server."""

from inferry._access import Tls
from inferry._aio import AsyncClient
from inferry._blocking import Client
from inferry._draw import draw
from inferry._errors import InferryError
from inferry._images import Image
from inferry._results import (
    Box,
    Classification,
    Classifications,
    ClassifiedText,
    Detection,
    Detections,
    Embedding,
    Embeddings,
    Entity,
    Keypoint,
    Mask,
    ModelInfo,
    Outputs,
    Placement,
    Point,
    Quantization,
    RankedDocument,
    Ranking,
    TensorInfo,
)
from inferry._sources import frames_of, pictures_in

__all__ = [
    "AsyncClient",
    "Box",
    "Classification",
    "Classifications",
    "ClassifiedText",
    "Client",
    "Detection",
    "Detections",
    "Embedding",
    "Embeddings",
    "Entity",
    "Image",
    "InferryError",
    "Keypoint",
    "Mask",
    "ModelInfo",
    "Outputs",
    "Placement",
    "Point",
    "Quantization",
    "RankedDocument",
    "Ranking",
    "TensorInfo",
    "Tls",
    "draw",
    "frames_of",
    "pictures_in",
]
