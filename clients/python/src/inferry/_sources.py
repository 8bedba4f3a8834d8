"""The pictures of a folder and the frames of a video, one at a time."""

import contextlib
import heapq
import os
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from inferry._access import File
from inferry._containers import is_cut_short
from inferry._tensors import Array

if TYPE_CHECKING:
    import cv2

_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp", ".gif", ".tif", ".tiff")
# A folder with more names is read several times, so that sorting it takes bounded memory.
_NAMES_AT_ONCE = 100_000


def pictures_in(folder: File, *, recursive: bool = False) -> Generator[Path, None, None]:
    """Yields a folder's picture files, sorted by name. Hidden ones are left out.

    `recursive` enters subfolders, but not links to them. One that cannot be read is yielded itself,
    so that it fails in its place like a bad file.
    """
    for entry in _sorted_entries(folder):
        if not entry.is_dir():
            if entry.name.lower().endswith(_SUFFIXES):
                yield Path(entry)
        elif recursive and not entry.is_symlink():
            try:
                yield from pictures_in(entry, recursive=True)
            except OSError:
                yield Path(entry)


def _sorted_entries(folder: File) -> Iterator[os.DirEntry[str]]:
    last = ""
    while True:
        with os.scandir(folder) as entries:
            later = (e for e in entries if e.name > last and not e.name.startswith("."))
            first = heapq.nsmallest(_NAMES_AT_ONCE, later, key=lambda entry: entry.name)
        yield from first
        if len(first) < _NAMES_AT_ONCE:
            return
        last = first[-1].name
        first.clear()


def frames_of(video: "File | cv2.VideoCapture", *, every: int = 1) -> Generator[Array, None, None]:
    """Yields the frames of a video file, or of an OpenCV capture that you opened, as RGB arrays.

    `every=5` takes frames 0, 5, 10 and so on. This needs the extra `inferry[video]`. A file that is
    shorter than it says raises ValueError after its last frame.
    """
    try:
        import cv2
    except ImportError as error:
        raise ImportError("reading a video needs OpenCV: install inferry[video]") from error
    if every < 1:
        raise ValueError(f"every must be 1 or more, not {every}")
    with contextlib.ExitStack() as stack:
        if isinstance(video, str | os.PathLike):
            os.stat(video)  # OpenCV would not say that it is missing.
            capture = cv2.VideoCapture(os.path.abspath(video))
            stack.callback(capture.release)
        else:
            capture = video
        if not capture.isOpened():
            raise ValueError(f"{video} is not a video that OpenCV can read")
        number = 0
        while capture.grab():
            if number % every == 0:
                is_read, frame = capture.retrieve()
                if not is_read:
                    raise ValueError(f"frame {number} of {video} cannot be decoded")
                yield cv2.cvtColor(frame, cv2.COLOR_BGR2RGB) if frame.ndim == 3 else frame
            number += 1
        if isinstance(video, str | os.PathLike) and is_cut_short(video):
            raise ValueError(f"{video} is cut short: it ends after {number} frames")
