"""Picture files with an orientation in each of the places where Pillow looks for one."""

import struct
import zlib

from PIL import Image

from tests.vision.pictures import encode

XMP_KEYWORD = b"XML:com.adobe.xmp"


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def exif(orientation, tag=0x0112):
    data = Image.Exif()
    data[tag] = orientation
    return data.tobytes()


def png_with(picture, early=b"", late=b""):
    """With chunks before and after its pixels."""
    file = encode(picture)
    return file[:33] + early + file[33:-12] + late + file[-12:]


def _xmp(text):
    return f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:Description {text}</x:xmpmeta>'.encode()


def _texts(keyword, text):
    return {
        "tEXt": chunk(b"tEXt", keyword + b"\0" + text),
        "zTXt": chunk(b"zTXt", keyword + b"\0\0" + zlib.compress(text)),
        "iTXt": chunk(b"iTXt", keyword + b"\0\0\0en\0key\0" + text),
        "compressed iTXt": chunk(b"iTXt", keyword + b"\0\1\0\0\0" + zlib.compress(text)),
    }


def _saved(kind, **options):
    return lambda picture: encode(picture, kind, lossless=True, subsampling=0, **options)


def _png(early=b"", late=b""):
    return lambda picture: png_with(picture, early, late)


def _split_exif(picture):
    file = _saved("JPEG")(picture)
    parts = [exif(6)[:16], b"Exif\0\0" + exif(6)[16:]]
    markers = b"".join(b"\xff\xe1" + struct.pack(">H", len(p) + 2) + p for p in parts)
    return file[:2] + markers + file[2:]


_ATTRIBUTE = _xmp('a="tiff:Orientation" tiff:Orientation="6"/>')
_ELEMENT = _xmp("><tiff:Orientation>7</tiff:Orientation></rdf:Description>")
_XMP = _texts(XMP_KEYWORD, _ATTRIBUTE)
_PROFILE = _texts(
    b"Raw profile type exif",
    "\nexif\n{:8}\n{}\n".format(len(exif(8)), exif(8).hex("\n", -20)).encode(),
)
_UPRIGHT = chunk(b"eXIf", exif(1)[6:])
# By name: what writes a picture's file, and whether its width and height change places.
TURNED = {
    "jpeg, xmp attribute": (_saved("JPEG", xmp=_ATTRIBUTE), True),
    "jpeg, xmp element": (_saved("JPEG", xmp=_ELEMENT), True),
    "jpeg, xmp and exif without the tag": (_saved("JPEG", xmp=_ELEMENT, exif=exif(2, 0x128)), True),
    "jpeg, exif before xmp": (_saved("JPEG", xmp=_ATTRIBUTE, exif=exif(1)), False),
    "jpeg, xmp out of range": (_saved("JPEG", xmp=_xmp('tiff:Orientation="9"/>')), False),
    "jpeg, exif in two parts": (_split_exif, True),
    "webp, xmp": (_saved("WEBP", xmp=_ATTRIBUTE), True),
    "webp, exif before xmp": (_saved("WEBP", xmp=_ATTRIBUTE, exif=exif(3)), False),
    **{f"png, xmp in {kind}": (_png(text), True) for kind, text in _XMP.items()},
    **{f"png, profile in {kind}": (_png(text), True) for kind, text in _PROFILE.items()},
    "png, exif in tEXt": (_png(chunk(b"tEXt", b"exif\0" + exif(5))), True),
    "png, profile after the pixels": (_png(late=_PROFILE["zTXt"]), True),
    "png, profile before xmp": (_png(_XMP["iTXt"] + _PROFILE["zTXt"]), True),
    "png, exif before both": (_png(_UPRIGHT + _XMP["iTXt"] + _PROFILE["zTXt"]), False),
}
