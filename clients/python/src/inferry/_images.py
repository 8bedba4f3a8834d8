"""From a picture in any of Python's usual forms to a file's bytes."""

import io
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt
import PIL.Image
import PIL.ImageOps

Image: TypeAlias = (
    str | os.PathLike[str] | bytes | bytearray | memoryview | PIL.Image.Image | npt.NDArray[Any]
)
"""A path, the bytes of a picture file, a PIL image, or a uint8 RGB or grey array."""

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")


def encode(image: Image) -> bytes:
    if isinstance(image, str | os.PathLike):
        return Path(image).read_bytes()
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, np.ndarray):
        return _to_png(_from_array(image))
    if isinstance(image, PIL.Image.Image):
        # Upright, so that an opened photo gives the same answer as its file.
        return _to_png(PIL.ImageOps.exif_transpose(image))
    raise TypeError(
        f"a picture is a path, bytes, a PIL image or a NumPy array, not {type(image).__name__}"
    )


def decode(image: Image) -> PIL.Image.Image:
    """A new, upright RGB image, with the pixels that the server sees."""
    if isinstance(image, np.ndarray):
        image = _from_array(image)
    elif not isinstance(image, PIL.Image.Image):
        file = image if isinstance(image, str | os.PathLike) else io.BytesIO(encode(image))
        with PIL.Image.open(file) as opened:
            return decode(opened)
    image = PIL.ImageOps.exif_transpose(image)
    _require_white_level(image)
    if image.mode.startswith("I;16"):  # Pillow would clip it.
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image.convert("RGB")


def from_bgr(image: Image) -> Image:
    """Only an array can be in OpenCV's order, so any other form stays as it is."""
    if isinstance(image, np.ndarray) and image.ndim == 3 and image.shape[2] in (3, 4):
        return image[:, :, 2::-1]
    return image


def encode_all(images: Iterable[Image]) -> list[bytes]:
    require_several(images)
    return [encode(image) for image in images]


def require_several(images: object) -> None:
    """Refuses one picture for many, which would iterate as its letters, bytes or rows."""
    lone_array = isinstance(images, np.ndarray) and (
        images.ndim == 2 or (images.ndim == 3 and images.shape[2] <= 4)
    )
    if lone_array or isinstance(images, str | os.PathLike | bytes | bytearray | PIL.Image.Image):
        raise TypeError(
            "expected several pictures but got one; put it in a list, or see pictures_in"
        )


def _from_array(array: npt.NDArray[Any]) -> PIL.Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[:, :, 0]
    is_picture = array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))
    if array.dtype != np.uint8 or not is_picture or array.size == 0:
        raise ValueError(
            "a picture's array is uint8 with the shape (height, width) or (height, width, 1, 3 or"
            f" 4), not {array.dtype} {array.shape}; give a prepared input to predict or"
            " detect_tensor"
        )
    return PIL.Image.fromarray(array)


def _require_white_level(image: PIL.Image.Image) -> None:
    if image.mode in ("I", "F"):
        raise ValueError(f"PIL mode {image.mode} has no fixed white level; scale it to mode L")


def _to_png(image: PIL.Image.Image) -> bytes:
    _require_white_level(image)
    if image.mode not in _PNG_MODES:
        image = image.convert("RGB")
    file = io.BytesIO()
    # Compressing would take longer than most models run.
    image.save(file, "PNG", compress_level=0)
    return file.getvalue()
