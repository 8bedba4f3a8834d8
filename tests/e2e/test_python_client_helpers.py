"""The Python client's helpers for folders, videos and drawing."""

import asyncio
import io
import itertools
import subprocess
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import cv2
import grpc
import numpy as np
import pytest
from PIL import ExifTags, Image, ImageDraw, ImageFont, ImageOps

import inferry
from inferry import _sources
from inferry.v1.predictor_pb2 import ClassifyRequest, ClassifyResponse
from tests.e2e import wire
from tests.e2e.oracle import assert_classes, assert_detections, damaged_picture, picture
from tests.e2e.server_process import PATIENCE, ROOT

DEJAVU = "/usr/share/fonts/truetype/dejavu/DejaVu"
YELLOW = (255, 214, 10)


def each_blocking(address, method, *arguments, **options):
    with inferry.Client(address, timeout=PATIENCE) as client:
        yield from getattr(client, method)(*arguments, **options)


def each_asyncio(address, method, *arguments, **options):
    async def pairs():
        async with inferry.AsyncClient(address, timeout=PATIENCE) as client:
            async for pair in getattr(client, method)(*arguments, **options):
                yield pair

    async def pull():
        return await anext(source, None)

    with asyncio.Runner() as runner:
        source = pairs()
        while pair := runner.run(pull()):
            yield pair


@pytest.fixture(params=[each_blocking, each_asyncio])
def each(request):
    return request.param


def pixels_of(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def test_a_folder_in_order_with_each_error_in_its_place(each, server, oracle, tmp_path):
    good = {"A.PNG": 1, "b.JpEg": 2, "sub.png/é.webp": 3, "z.jpg": 4}
    (tmp_path / "sub.png").mkdir()
    for name, seed in good.items():
        (tmp_path / name).write_bytes(picture(seed))
    for name in ["c.png", "._A.PNG", "notes.txt"]:
        (tmp_path / name).write_bytes(damaged_picture())
    (tmp_path / "d.png").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    paths = inferry.pictures_in(tmp_path, recursive=True)
    pairs = each(server.address, "detect_each", "detector", paths)
    answers = {str(path.relative_to(tmp_path)): found for path, found in pairs}
    assert list(answers) == ["A.PNG", "b.JpEg", "c.png", "d.png", "sub.png/é.webp", "z.jpg"]
    for name, seed in good.items():
        assert_detections(answers[name], oracle.detect(picture(seed)))
    assert answers["c.png"].code == answers["d.png"].code == grpc.StatusCode.INVALID_ARGUMENT
    assert len(list(inferry.pictures_in(tmp_path))) == 5
    with pytest.raises(FileNotFoundError, match="absent"):
        next(inferry.pictures_in(tmp_path / "absent"))


@pytest.mark.parametrize("count", [9, 10])
def test_a_folder_with_more_names_than_are_held(tmp_path, monkeypatch, count):
    monkeypatch.setattr(_sources, "_NAMES_AT_ONCE", 3)
    paths = [tmp_path / f"{number}.png" for number in range(count)]
    for path in paths:
        path.touch()
    assert list(inferry.pictures_in(tmp_path)) == paths


def test_concurrency_is_reached_and_bounded_and_the_order_kept(each):
    together, alive, most = threading.Barrier(3), weakref.WeakSet(), 0

    def echo(request, context):
        together.wait(PATIENCE)
        [number] = request.images[0]
        time.sleep(0.002 * (2 - number % 3))  # The first of each three is answered last.
        return ClassifyResponse(results=[{"classes": [{"class_id": number}]}])

    class File(bytes):
        pass

    class Token:
        pass

    def files():
        nonlocal most
        for number in range(30):
            assert number - len(answers) < 3
            file = File([number])
            file.token = Token()
            alive.add(file.token)
            most = max(most, len(alive))
            yield file

    handler = grpc.unary_unary_rpc_method_handler(
        echo, ClassifyRequest.FromString, ClassifyResponse.SerializeToString
    )
    generic = grpc.method_handlers_generic_handler("inferry.v1.Predictor", {"Classify": handler})
    stand_in, answers = grpc.server(ThreadPoolExecutor(8), [generic]), []
    address = f"127.0.0.1:{stand_in.add_insecure_port('127.0.0.1:0')}"
    stand_in.start()
    try:
        for _, classes in each(address, "classify_each", "m", files(), concurrency=3):
            answers.append(classes[0].class_id)
    finally:
        together.abort()
        stand_in.stop(None).wait()
    assert answers == list(range(30))
    assert most <= 10  # Threads hold their last item for a moment.


def test_bgr_frames_in_one_reused_buffer(each, server, oracle):
    files = [picture(seed, 32, 32) for seed in range(12)]

    def camera():
        buffer = np.empty((32, 32, 3), np.uint8)
        for file in files:
            buffer[:] = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
            yield buffer

    pairs = list(each(server.address, "classify_each", "classifier", camera(), top_k=2, bgr=True))
    for (frame, classes), file in zip(pairs, files, strict=True):
        assert_classes(classes, oracle.classify(file, top_k=2))
        np.testing.assert_array_equal(frame[:, :, ::-1], pixels_of(file))


def test_a_videos_frames(each, server, oracle, tmp_path):
    files, video = [picture(seed) for seed in range(7)], tmp_path / "CLIP.AVI"
    lossless = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"FFV1"), 25, (64, 64))
    for file in files:
        lossless.write(pixels_of(file)[:, :, ::-1].copy())
    lossless.release()
    pairs = each(server.address, "detect_each", "detector", inferry.frames_of(video, every=3))
    for (frame, found), file in zip(pairs, files[::3], strict=True):
        np.testing.assert_array_equal(frame, pixels_of(file))
        assert_detections(found, oracle.detect(file))
    capture = cv2.VideoCapture(str(video))
    assert len(list(inferry.frames_of(capture))) == 7
    assert capture.isOpened()


def index_first(mp4):
    """Moves the index before the frames, as for the web, so that half a file still opens."""
    frames, index = mp4.index(b"mdat") - 4, mp4.rindex(b"moov") - 4
    moov = bytearray(mp4[index:])
    table = moov.index(b"stco") + 8
    for entry in range(int.from_bytes(moov[table : table + 4], "big")):
        at = slice(table + 4 + 4 * entry, table + 8 + 4 * entry)
        moov[at] = (int.from_bytes(moov[at], "big") + len(moov)).to_bytes(4, "big")
    return mp4[:frames] + moov + mp4[frames:index]


@pytest.mark.parametrize("name", ["clip.avi", "clip.mkv", "clip.mp4"])
def test_a_truncated_video_says_so(tmp_path, name):
    video = tmp_path / name
    writer = cv2.VideoWriter(str(video), cv2.VideoWriter.fourcc(*"mp4v"), 25, (64, 64))
    for seed in range(40):
        writer.write(np.random.default_rng(seed).integers(0, 256, (64, 64, 3), np.uint8))
    writer.release()
    whole = index_first(video.read_bytes()) if name == "clip.mp4" else video.read_bytes()
    for trailer in (b"", b"what a camera appends to its files"):
        video.write_bytes(whole + trailer)
        assert len(list(inferry.frames_of(video))) == 40
    video.write_bytes(whole[: len(whole) * 3 // 4])
    with pytest.raises(ValueError, match=r"cut short: it ends after [1-3]\d frames"):
        list(inferry.frames_of(video))


def test_what_is_no_video(tmp_path, monkeypatch):
    with pytest.raises(FileNotFoundError, match=r"clip\.mp4"):
        next(inferry.frames_of(tmp_path / "clip.mp4"))
    (tmp_path / "clip.mp4").write_text("words")
    with pytest.raises(ValueError, match=r"clip\.mp4 is not a video"):
        next(inferry.frames_of(tmp_path / "clip.mp4"))
    monkeypatch.setitem(sys.modules, "cv2", None)
    with pytest.raises(ImportError, match=r"inferry\[video\]"):
        next(inferry.frames_of(tmp_path / "clip.mp4"))


def test_what_ends_the_loop(each, server):
    def camera():
        yield picture(1)
        raise KeyError("unplugged")

    pairs = each(server.address, "detect_each", "detector", camera())
    assert next(pairs)[1].width == 64
    with pytest.raises(KeyError, match="unplugged"):
        next(pairs)
    with wire.fails("NOT_FOUND", "nope"):
        next(each(server.address, "detect_each", "nope", itertools.repeat(picture(1))))
    with pytest.raises(TypeError, match="pictures_in"):
        next(each(server.address, "detect_each", "detector", "photos"))
    with pytest.raises(ValueError, match="concurrency"):
        next(each(server.address, "detect_each", "detector", [], concurrency=0))


def test_an_async_source(server, oracle):
    async def files():
        for seed in range(3):
            yield picture(seed)

    async def pairs():
        async with inferry.AsyncClient(server.address) as client:
            return [pair async for pair in client.detect_each("detector", files())]

    for seed, (_, found) in zip(range(3), asyncio.run(pairs()), strict=True):
        assert_detections(found, oracle.detect(picture(seed)))


def thing(name="cat", box=(20, 40, 60, 90)):
    return inferry.Detection(0, name, 0.875, inferry.Box(*box))


def test_a_box_is_drawn_on_the_upright_photo(tmp_path):
    exif, photo = Image.Exif(), tmp_path / "photo.jpg"
    exif[ExifTags.Base.Orientation] = 6
    Image.open(io.BytesIO(picture(1, 120, 80))).save(photo, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(photo)))
    upright, inside = expected.copy(), expected[42:88, 22:58].copy()
    expected[40:90, 20:60] = YELLOW
    expected[42:88, 22:58] = inside
    for form in (photo, photo.read_bytes(), Image.open(photo), upright):
        drawn = inferry.draw(form, [thing()])
        np.testing.assert_array_equal(np.asarray(drawn)[40:], expected[40:])
        assert ExifTags.Base.Orientation not in drawn.getexif()
    assert inferry.draw(upright[:, :, ::-1], [thing()], bgr=True) == drawn
    assert inferry.draw(drawn, []) is not drawn


def test_boxes_are_scaled_to_the_picture_and_sixteen_bits_kept():
    found = inferry.Detections([thing(box=(40, 80, 120, 180))])
    found.width, found.height = 200, 200
    grey = Image.fromarray(np.full((100, 100), 0x40FF, np.uint16))
    assert inferry.draw(grey, found) == inferry.draw(Image.new("L", (100, 100), 0x40), [thing()])


@pytest.mark.parametrize(
    ("name", "given", "used"),
    [
        ("crème кот γάτα", None, "Sans"),
        ("قطة", None, "Sans"),
        ("кот", "Serif", "Serif"),
        ("חתול", "Serif", "Sans"),
    ],
)
def test_a_label_is_in_a_font_that_has_its_script(name, given, used):
    white, font = Image.new("RGB", (300, 300), "white"), given and f"{DEJAVU}{given}.ttf"
    drawn = inferry.draw(white, [thing(name, (0, 0, 300, 300))], font=font)
    expected_font = ImageFont.truetype(f"{DEJAVU}{used}.ttf", 12)
    size = (3 + int(expected_font.getlength(name)), sum(expected_font.getmetrics()))
    expected = Image.new("RGB", size, YELLOW)
    ImageDraw.Draw(expected).text((3, 0), name, "black", expected_font)
    np.testing.assert_array_equal(drawn.crop((0, 0, *size)), expected)


def test_odd_labels_and_fonts():
    white = Image.new("RGB", (300, 300), "white")
    assert inferry.draw(white, [thing("a\nb")]) == inferry.draw(white, [thing("a b")])
    assert inferry.draw(white, [thing("e\u0301")]) == inferry.draw(white, [thing("é")])
    assert inferry.draw(white, [thing("", (5, 5, 5, 5)), thing("w" * 10**6)]) != white
    with pytest.warns(UserWarning, match=r"no installed font has .*U\+10FFFE"):
        inferry.draw(white, [thing("\U0010fffe")])
    with pytest.raises(OSError, match=f"{__file__} is not"):
        inferry.draw(white, [], font=__file__)


def test_the_example(server, oracle, tmp_path):
    (tmp_path / "a.png").write_bytes(b"")
    (tmp_path / "b.PNG").write_bytes(picture(1))
    example = ROOT / "clients/python/examples/draw_folder.py"
    command = [sys.executable, example, server.address, "detector", tmp_path, tmp_path / "out"]
    failed, found = subprocess.check_output(command, text=True, timeout=PATIENCE).splitlines()
    assert failed.startswith("a.png failed:")
    assert found.split() == ["b.PNG", *(name for _, name, *_ in oracle.detect(picture(1)))]
    assert (np.asarray(Image.open(tmp_path / "out/b.PNG.png")) != pixels_of(picture(1))).any()
