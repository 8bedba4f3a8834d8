"""Decoding, against Pillow and OpenCV."""

import contextlib
import io
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.vision.pictures import assert_within_one_level, encode, noise
from tests.vision.probe import RefusedError, prepare
from tests.vision.turned import TURNED, XMP_KEYWORD, chunk, exif, png_with

RGB = Image.fromarray(noise(83, 70))
RGBA = Image.fromarray(noise(83, 70, 4))
FILES = {
    "baseline": encode(RGB, "JPEG"),
    "jpeg 4:4:4": encode(RGB, "JPEG", subsampling=0),
    "jpeg 4:2:2": encode(RGB, "JPEG", subsampling=1),
    "jpeg of rgb": encode(RGB, "JPEG", keep_rgb=True),
    "restarts": encode(RGB, "JPEG", restart_marker_rows=1),
    "progressive": encode(RGB, "JPEG", progressive=True),
    "grey jpeg": encode(RGB.convert("L"), "JPEG"),
    "cmyk": encode(Image.frombytes("CMYK", RGBA.size, RGBA.tobytes()), "JPEG"),
    "png": encode(RGB),
    "png of one pixel": encode(noise(1, 1)),
    "png with alpha": encode(RGBA),
    "grey png": encode(RGB.convert("L")),
    "grey png with alpha": encode(RGBA.convert("LA")),
    "one-bit png": encode(RGB.convert("1")),
    "palette": encode(RGB.quantize(200)),
    "four-bit palette with transparency": encode(RGB.quantize(16), bits=4, transparency=3),
    "webp": encode(RGB, "WEBP"),
    "lossless webp": encode(RGB, "WEBP", lossless=True),
    "webp with alpha": encode(RGBA, "WEBP"),
    "animated webp": encode(RGB, "WEBP", save_all=True, append_images=[RGB.rotate(90)]),
    "bmp": encode(RGB, "BMP"),
    "one-bit bmp": encode(RGB.convert("1"), "BMP"),
    "grey bmp": encode(RGB.convert("L"), "BMP"),
    "palette bmp": encode(RGB.quantize(20), "BMP"),
    "bmp with alpha": encode(RGBA, "BMP"),
    "gif": encode(RGB, "GIF", interlace=False),
    "interlaced gif": encode(RGB.quantize(9), "GIF", interlace=True, transparency=2, comment="a"),
    "animated gif": encode(RGB, "GIF", save_all=True, append_images=[RGB.rotate(90)]),
    "tiff": encode(RGB, "TIFF"),
    "big tiff": encode(RGB, "TIFF", big_tiff=True),
    "tiff with alpha": encode(RGBA, "TIFF"),
    "palette tiff": encode(RGB.quantize(200), "TIFF"),
    "grey tiff": encode(RGB.convert("L"), "TIFF", compression="packbits"),
    "cmyk tiff": encode(Image.frombytes("CMYK", RGBA.size, RGBA.tobytes()), "TIFF"),
    "fax": encode(RGB.convert("1"), "TIFF", compression="group4"),
    "older fax": encode(RGB.convert("1"), "TIFF", compression="group3"),
    "tiff of jpeg": encode(RGB.convert("YCbCr"), "TIFF", compression="jpeg"),
    "tiff of many strips": encode(noise(700, 500), "TIFF", compression="tiff_lzw", strip_size=9000),
    **{f"tiff turned by {n}": encode(RGB, "TIFF", tiffinfo={0x0112: n}) for n in range(2, 9)},
}


def pillow(encoded):
    return ImageOps.exif_transpose(Image.open(io.BytesIO(encoded))).convert("RGB")


def png(width, height, rows=b"", interlaced=False):
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, interlaced)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


@pytest.mark.parametrize("kind", FILES)
def test_agrees_with_pillow(tmp_path, kind):
    assert_within_one_level(prepare(tmp_path, FILES[kind]), pillow(FILES[kind]))


@pytest.mark.parametrize("lossless", [False, True])
@pytest.mark.parametrize("kind", ["noise", "alpha", "palette", "flat"])
def test_large_webp_is_decoded_in_parts(tmp_path, kind, lossless):
    pixels = noise(1100, 900, 4 if kind == "alpha" else 3)
    pixels = {"palette": pixels // 128 * 255, "flat": pixels * 0 + 77}.get(kind, pixels)
    encoded = encode(pixels, "WEBP", lossless=lossless, method=0)
    assert_within_one_level(prepare(tmp_path, encoded), pillow(encoded))


@pytest.mark.parametrize("lossless", [False, True])
def test_an_animation_whose_first_frame_is_a_part_of_its_canvas(tmp_path, lossless):
    canvas = Image.new("RGBA", (90, 70))
    canvas.paste(Image.fromarray(noise(30, 20, 4)), (40, 22))
    later = [canvas.rotate(90)]
    encoded = encode(canvas, "WEBP", save_all=True, append_images=later, lossless=lossless)
    frame = encoded.index(b"ANMF") + 8
    assert any(encoded[frame : frame + 6]), "the frame has no offset"
    assert_within_one_level(prepare(tmp_path, encoded), pillow(encoded))


@pytest.mark.parametrize("channels", [1, 3, 4])
def test_sixteen_bit_png_agrees_with_opencv(tmp_path, channels):
    _, file = cv2.imencode(".png", noise(42, 15, channels).astype(np.uint16) * 251 + 999)
    assert_within_one_level(prepare(tmp_path, file.tobytes()), cv2.imdecode(file, 1)[..., ::-1])


def test_interlaced_png(tmp_path):
    pixels = noise(19, 13)
    passes = zip(
        (0, 4, 0, 2, 0, 1, 0),
        (0, 0, 4, 0, 2, 0, 1),
        (8, 8, 4, 4, 2, 2, 1),
        (8, 8, 8, 4, 4, 2, 2),
        strict=True,
    )
    rows = [b"\0" + row.tobytes() for x, y, dx, dy in passes for row in pixels[y::dy, x::dx]]
    assert (prepare(tmp_path, png(19, 13, b"".join(rows), interlaced=True)) == pixels).all()


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
@pytest.mark.parametrize("orientation", range(10))
def test_every_orientation(tmp_path, kind, orientation):
    encoded = encode(RGB, kind, exif=exif(orientation))
    assert_within_one_level(prepare(tmp_path, encoded), pillow(encoded))


@pytest.mark.parametrize("name", TURNED)
def test_orientation_is_read_where_pillow_reads_it(tmp_path, name):
    write, turns = TURNED[name]
    encoded = write(RGB)
    assert pillow(encoded).size == (RGB.size[::-1] if turns else RGB.size)
    assert_within_one_level(prepare(tmp_path, encoded), pillow(encoded))


def test_damaged_text_in_a_png_leaves_it_upright(tmp_path):
    for kind, rest in [(b"zTXt", b"\0\0no zlib"), (b"iTXt", b"\0\1"), (b"tEXt", b"")]:
        for keyword in (XMP_KEYWORD, b"Raw profile type exif"):
            assert (prepare(tmp_path, png_with(RGB, chunk(kind, keyword + rest))) == RGB).all()


def test_text_that_expands_past_the_limit_is_refused(tmp_path):
    bomb = chunk(b"zTXt", XMP_KEYWORD + b"\0\0" + zlib.compress(bytes(2 << 20)))
    with pytest.raises(RefusedError, match="expands past the limit"):
        prepare(tmp_path, png_with(RGB, bomb))


def test_orientation_after_the_pixels_of_a_png(tmp_path):
    encoded = FILES["png"][:-12] + chunk(b"eXIf", exif(6)[6:]) + FILES["png"][-12:]
    assert (prepare(tmp_path, encoded) == np.rot90(RGB, -1)).all()


@pytest.mark.parametrize(
    "harmless",
    [
        lambda jpeg: jpeg[:-2],
        lambda jpeg: jpeg + b"a motion photo's video",
        lambda jpeg: jpeg.replace(b"\xff\xdb", b"stray\xff\xdb", 1),
    ],
)
def test_jpeg_with_all_its_pixels_is_accepted(tmp_path, harmless):
    jpeg = FILES["baseline"]
    assert_within_one_level(prepare(tmp_path, harmless(jpeg)), pillow(jpeg))


@pytest.mark.parametrize(
    "kind", ["baseline", "restarts", "progressive", "png", "webp", "bmp", "gif", "tiff", "fax"]
)
@pytest.mark.parametrize("share", [0.005, 0.2, 0.6, 0.98])
def test_truncated_picture_is_refused(tmp_path, kind, share):
    with pytest.raises(RefusedError, match="cannot decode the"):
        prepare(tmp_path, FILES[kind][: int(len(FILES[kind]) * share)])


def indexed_bmp(header, palette, rows):
    first_row = 14 + len(header) + len(palette)
    return b"BM" + struct.pack("<I4xI", first_row + len(rows), first_row) + header + palette + rows


@pytest.mark.parametrize("bits", [1, 4, 8])
def test_a_bmp_with_the_oldest_header(tmp_path, bits):
    header = struct.pack("<IHHHH", 12, 256 // bits, 8, 1, bits)
    encoded = indexed_bmp(header, noise(1, 1 << bits).tobytes(), bytes(range(256)))
    assert (prepare(tmp_path, encoded) == pillow(encoded)).all()


@pytest.mark.parametrize("height", [16, -16])
def test_colours_that_a_bmp_lacks_are_black(tmp_path, height):
    header = struct.pack("<IiiHH16xII", 40, 16, height, 1, 8, 2, 0)
    encoded = indexed_bmp(header, bytes([9, 8, 7, 0, 6, 5, 4, 0]), bytes(range(256)))
    assert (prepare(tmp_path, encoded) == pillow(encoded)).all()


def test_tiles_that_lie_mostly_outside_a_tiff_are_refused(tmp_path):
    width, length, tile = 64, 1 << 20, zlib.compress(bytes(1 << 20))
    tables = struct.pack(f"<{2 * width}I", *[8] * width, *[len(tile)] * width)
    at = 8 + len(tile)
    tags = {256: width, 257: 1, 258: 8, 259: 8, 262: 1, 322: 1, 323: length}
    fields = [(tag, 4, 1, value) for tag, value in tags.items()]
    fields += [(324, 4, width, at), (325, 4, width, at + 4 * width)]
    encoded = b"II*\0" + struct.pack("<I", at + len(tables)) + tile + tables
    encoded += struct.pack("<H", len(fields))
    encoded += b"".join(struct.pack("<HHII", *field) for field in fields) + bytes(4)
    with pytest.raises(RefusedError, match="far larger than the picture"):
        prepare(tmp_path, encoded)


def test_a_tiff_in_lab_colours_is_refused(tmp_path):
    with pytest.raises(RefusedError, match="save it as RGB"):
        prepare(tmp_path, encode(Image.new("LAB", (4, 4)), "TIFF"))


def test_a_damaged_fax_is_refused(tmp_path):
    fax = FILES["fax"]
    with pytest.raises(RefusedError, match="cannot decode the TIFF"):
        prepare(tmp_path, fax[:300] + bytes(40) + fax[340:])


def test_progressive_jpeg_cut_between_scans_is_refused(tmp_path):
    jpeg = FILES["progressive"]
    with pytest.raises(RefusedError, match="truncated"):
        prepare(tmp_path, jpeg[: jpeg.rindex(b"\xff\xc4")])


def test_endless_scans_are_refused(tmp_path):
    jpeg = FILES["progressive"]
    first_scan = jpeg[jpeg.index(b"\xff\xda") : jpeg.index(b"\xff\xc4", jpeg.index(b"\xff\xda"))]
    with pytest.raises(RefusedError, match="more than 100 scans"):
        prepare(tmp_path, jpeg.replace(first_scan, first_scan * 200))


@pytest.mark.parametrize(
    ("encoded", "message"),
    [
        (b"", "empty"),
        (b"hello", "not a JPEG, PNG, WebP, BMP, GIF or TIFF"),
        (encode(RGB, "PDF"), "looks like PDF"),
        (encode(RGB, "TIFF", save_all=True, append_images=[RGB]), "several pages"),
        (encode(RGB.convert("F"), "TIFF"), "32-bit samples"),
        (encode(Image.new("1", (70000, 1)), "BMP"), "70000x1 pixels; the limit is"),
        (png(20000, 20000), "20000x20000 pixels; the limit is"),
        (png(1, 70000), "1x70000 pixels; the limit is"),
        (png(0, 5), "0x5 pixels"),
    ],
    ids=range(9),
)
def test_foreign_or_huge_picture_is_refused(tmp_path, encoded, message):
    with pytest.raises(RefusedError, match=message):
        prepare(tmp_path, encoded)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF"])
def test_damaged_bytes_never_crash_or_print(tmp_path, kind):
    rng = np.random.default_rng(1)
    for _ in range(25):
        damaged = np.frombuffer(encode(noise(16, 16), kind, exif=exif(6)), np.uint8).copy()
        damaged[rng.integers(0, len(damaged), 3)] = rng.integers(0, 256, 3)
        with contextlib.suppress(RefusedError):
            assert prepare(tmp_path, damaged.tobytes(), width=8, height=8).shape == (8, 8, 3)
