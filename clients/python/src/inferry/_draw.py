"""Objects and their labels on a picture."""

import itertools
import math
import os
import unicodedata
from collections.abc import Iterable, Iterator

import PIL.Image
import PIL.ImageDraw

from inferry import _fonts, _images
from inferry._access import File
from inferry._images import Image
from inferry._results import Detection, Detections

# Those of `inferry detect --draw`. All are light enough for black letters.
_COLOURS = ("#ffd60a", "#40e078", "#5ac8ff", "#ff82c8", "#ff963c", "#bea0ff", "#3cebe1", "#ff6e6e")
_LONGEST_LABEL = 200
_MASK_OPACITY = 115
# The chains of limbs that join COCO's 17 keypoints of a person.
_PERSON_KEYPOINTS = 17
_LIMBS = ((3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (5, 11, 13, 15), (6, 12, 14, 16), (11, 12))
_LEAST_KEYPOINT_SCORE = 0.5


def draw(
    image: Image, detections: Iterable[Detection], *, font: File | None = None, bgr: bool = False
) -> PIL.Image.Image:
    """Returns an upright RGB copy of a picture, with each detection drawn and labelled.

    Each character is drawn in `font`, or else in an installed font that has it. `bgr` says that an
    array is in OpenCV's order. Boxes found in another size of the picture are scaled.
    """
    if isinstance(detections, Exception):  # A failed item of a stream.
        raise detections
    picture = _images.decode(_images.from_bgr(image) if bgr else image)
    scale = math.sqrt(picture.width * picture.height)
    line_width, font_size = max(int(scale / 200), 2), max(int(scale / 30), 12)
    face = None if font is None else os.fspath(font)
    try:
        _fonts.load(face, font_size)
    except OSError as error:
        raise OSError(f"{face} is not a TrueType or OpenType font: {error}") from None
    across = down = 1.0
    if isinstance(detections, Detections):
        across, down = picture.width / detections.width, picture.height / detections.height

    # The best come last, and so lie on top.
    objects = sorted(_with_nested(detections), key=lambda found: found.probability)
    # A page's lines lie close, so their labels are smaller than they are.
    if heights := sorted(_shorter_side(found) * down for found in objects if found.polygon):
        font_size = max(min(int(0.4 * heights[len(heights) // 2]), font_size), 12)
    labels = []
    for found in objects:
        colour = _COLOURS[found.class_id % len(_COLOURS)]
        if found.mask is not None:
            opacity = PIL.Image.fromarray(found.mask.to_array().astype("uint8") * _MASK_OPACITY)
            picture.paste(colour, mask=opacity.resize(picture.size))
        canvas = PIL.ImageDraw.Draw(picture)
        labels.append((found, colour, *_outline(canvas, found, (across, down), colour, line_width)))
        _skeleton(canvas, found, (across, down), colour, line_width)
    for found, colour, left, top in labels:
        label = _label(found, colour, font_size, face)
        left = max(min(left, picture.width - label.width), 0)
        picture.paste(label, (left, max(top - label.height, 0)))
    return picture


def _with_nested(detections: Iterable[Detection]) -> Iterator[Detection]:
    for found in detections:
        yield found
        yield from _with_nested(found.detections)


def _shorter_side(found: Detection) -> float:
    return min(math.dist(*ends) for ends in itertools.pairwise(found.polygon))


def _outline(
    canvas: PIL.ImageDraw.ImageDraw,
    found: Detection,
    scale: tuple[float, float],
    colour: str,
    width: int,
) -> tuple[int, int]:
    """Returns the corner for its label."""
    across, down = scale
    if found.polygon:
        points = [(round(x * across), round(y * down)) for x, y in found.polygon]
        canvas.line([*points, *points[:2]], colour, width, joint="curve")
        return min(sorted(points)[:2], key=lambda point: point[1])
    left, right = sorted(round(x * across) for x in found.box[0::2])
    top, bottom = sorted(round(y * down) for y in found.box[1::2])
    corners = (left, top, max(right - 1, left), max(bottom - 1, top))
    canvas.rectangle(corners, outline=colour, width=width)
    return left, top


def _skeleton(
    canvas: PIL.ImageDraw.ImageDraw,
    found: Detection,
    scale: tuple[float, float],
    colour: str,
    width: int,
) -> None:
    seen = {
        i: (point.x * scale[0], point.y * scale[1])
        for i, point in enumerate(found.keypoints)
        if point.score >= _LEAST_KEYPOINT_SCORE
    }
    for chain in _LIMBS if len(found.keypoints) == _PERSON_KEYPOINTS else ():
        for a, b in itertools.pairwise(chain):
            if a in seen and b in seen:
                canvas.line([seen[a], seen[b]], colour, width)
    reach = 1.5 * width + 1
    for x, y in seen.values():
        canvas.ellipse((x - reach, y - reach, x + reach, y + reach), colour, "black")


def _caption(found: Detection) -> list[str]:
    """Apart, so that the number stays on the right of a name that runs from right to left."""
    if found.text:
        return [found.text]
    best = [f": {one.class_name or f'class {one.class_id}'}" for one in found.classes[:1]]
    return [found.class_name, f" {found.probability:.2f}", *best]


def _label(found: Detection, colour: str, size: int, face: _fonts.Face) -> PIL.Image.Image:
    runs = []
    for part in _caption(found):
        printable = (" " if unicodedata.category(c) == "Cc" else c for c in part[:_LONGEST_LABEL])
        runs += _fonts.runs_of("".join(printable), size, face)
    widths = [math.ceil(font.getlength(text)) for text, font in runs]
    ascent, descent = map(max, zip(*(font.getmetrics() for _, font in runs), strict=True))
    left = size // 4
    label = PIL.Image.new("RGB", (sum(widths) + 2 * left, ascent + descent), colour)
    for (text, font), width in zip(runs, widths, strict=True):
        PIL.ImageDraw.Draw(label).text((left, ascent), text, "black", font, anchor="ls")
        left += width
    return label
