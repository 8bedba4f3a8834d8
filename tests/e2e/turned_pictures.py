"""Options for Pillow's `save` that state an orientation in other ways than plain EXIF data."""

from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo

ATTRIBUTE = '<x:xmpmeta><rdf:Description tiff:Orientation="6"/></x:xmpmeta>'
ELEMENT = "<x:xmpmeta><tiff:Orientation>8</tiff:Orientation></x:xmpmeta>"


def _exif(**tags):
    exif = Image.Exif()
    exif.update({ExifTags.Base[name]: value for name, value in tags.items()})
    return exif


def _png_text(add, key, text, *, packed):
    info = PngInfo()
    add(info, key, text, zip=packed)
    return {"pnginfo": info}


def _raw_profile(add, *, packed):
    data = _exif(Orientation=5).tobytes()
    text = f"\nexif\n{len(data):8}\n{data[:9].hex()}\n{data[9:].hex()}\n"
    return _png_text(add, "Raw profile type exif", text, packed=packed)


# By name: the format, and the options.
WAYS = {
    "jpeg-xmp": ("JPEG", {"xmp": ATTRIBUTE.encode()}),
    "jpeg-xmp-beside-exif": ("JPEG", {"xmp": ELEMENT.encode(), "exif": _exif(Make="camera")}),
    "jpeg-exif-before-xmp": ("JPEG", {"xmp": ELEMENT.encode(), "exif": _exif(Orientation=1)}),
    "png-xmp": ("PNG", _png_text(PngInfo.add_itxt, "XML:com.adobe.xmp", ELEMENT, packed=False)),
    "png-xmp-zip": ("PNG", _png_text(PngInfo.add_itxt, "XML:com.adobe.xmp", ELEMENT, packed=True)),
    "png-profile": ("PNG", _raw_profile(PngInfo.add_text, packed=False)),
    "png-profile-zip": ("PNG", _raw_profile(PngInfo.add_text, packed=True)),
    "webp-xmp": ("WEBP", {"xmp": ATTRIBUTE.encode()}),
}
