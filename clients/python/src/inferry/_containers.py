"""Whether a video file is shorter than it says, which OpenCV takes for the video's end."""

import os
from typing import BinaryIO

from inferry._access import File

# Cameras append notes of their own, so only these boxes' lengths prove anything.
_MP4_BOXES = (b"ftyp", b"free", b"skip", b"wide", b"uuid", b"moov", b"moof", b"mdat", b"sidx")
_MATROSKA_HEADER, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_cut_short(video: File) -> bool:
    """For AVI, MP4, QuickTime, Matroska and WebM. Other formats state no length."""
    if not os.path.isfile(video):
        return False
    with open(video, "rb") as file:
        size, end = os.fstat(file.fileno()).st_size, 0
        while end < size and (length := _length_of_part(file, end)):
            end += length
    return end > size


def _length_of_part(file: BinaryIO, start: int) -> int:
    """With its header. 0 if it is of no known kind, or was left open, as in a live recording."""
    file.seek(start)
    head = file.read(16).ljust(16, b"\0")
    if head[:4] == b"RIFF":
        length = int.from_bytes(head[4:8], "little")
        return 0 if length in (0, 0xFFFFFFFF) else 8 + length
    if head[:4] in (_MATROSKA_HEADER, _MATROSKA_SEGMENT) and head[4] != 0:
        width = 9 - head[4].bit_length()
        unknown = (1 << 7 * width) - 1
        length = int.from_bytes(head[4 : 4 + width], "big") & unknown
        return 0 if length == unknown else 4 + width + length
    if head[4:8] in _MP4_BOXES:
        length = int.from_bytes(head[:4], "big")
        return int.from_bytes(head[8:], "big") if length == 1 else length
    return 0
