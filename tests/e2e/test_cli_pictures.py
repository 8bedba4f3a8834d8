"""`inferry detect` and `inferry classify`."""

import io
import json
import os
import pty
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from scripts import sample_model
from tests.e2e import generated_models
from tests.e2e.cli_process import cli, failure
from tests.e2e.oracle import assert_classes, assert_detections, damaged_picture, picture

CORNERS = ["x_min", "y_min", "x_max", "y_max"]


def write_pictures(folder, count, side=64):
    paths = [folder / f"{seed}.png" for seed in range(count)]
    for seed, path in enumerate(paths):
        path.write_bytes(picture(seed, side, side))
    return paths


def json_lines(process):
    return [json.loads(line) for line in process.stdout.splitlines()]


def detections(line):
    return [SimpleNamespace(box=[d[key] for key in CORNERS], **d) for d in line["detections"]]


@pytest.fixture
def detect(server):
    return lambda *arguments, **options: cli(
        "detect", "detector", *arguments, "--server", server.address, **options
    )


def test_detect_prints_a_line_for_each_picture_in_order(detect, oracle, tmp_path):
    paths = write_pictures(tmp_path, 40)
    process = detect(*paths, "--json")
    assert process.stderr == ""
    for path, line in zip(paths, json_lines(process), strict=True):
        assert line["image"] == str(path)
        assert list(line["detections"][0]) == ["class_id", "class_name", "probability", *CORNERS]
        assert_detections(detections(line), oracle.detect(path.read_bytes()))


def test_detect_passes_on_its_limits(detect, oracle, tmp_path):
    [path] = write_pictures(tmp_path, 1)
    everything = oracle.detect(path.read_bytes(), min_score=0)
    [line] = json_lines(detect(path, "--json", "--min-score", 0))
    assert len(line["detections"]) == len(everything)
    [line] = json_lines(detect(path, "--json", "--top-k", 2))
    assert_detections(detections(line), everything[:2])
    assert detect(path, "--min-score", 1).stdout == f"{path}\n  nothing found\n"
    nothing = detect(path, "--json", "--min-score", 1).stdout
    assert nothing == json.dumps({"image": str(path), "detections": []}) + "\n"


def test_detect_as_text(detect, oracle, tmp_path):
    [path] = write_pictures(tmp_path, 1)
    _, name, probability, box = oracle.detect(path.read_bytes())[0]
    corners = ", ".join(f"{corner:.0f}" for corner in box)
    assert (
        detect(path, "--top-k", 1).stdout == f"{path}\n  {probability:.3f}  {name}  ({corners})\n"
    )


def test_classify(server, oracle, tmp_path):
    paths = write_pictures(tmp_path, 3, side=32)
    command = ["classify", "classifier", *paths, "--server", server.address]
    for path, line in zip(paths, json_lines(cli(*command, "--json")), strict=True):
        classes = [SimpleNamespace(**entry) for entry in line["classes"]]
        assert_classes(classes, oracle.classify(path.read_bytes()))
    assert cli(*command, "--top-k", 10).stdout.count("  crème brûlée\n") == len(paths)


def test_bad_pictures_lose_no_others(detect, tmp_path):
    first, last = write_pictures(tmp_path, 2)
    (tmp_path / "cut.png").write_bytes(damaged_picture())
    (tmp_path / "empty.png").touch()
    bad = [tmp_path / "cut.png", tmp_path / "empty.png", tmp_path / "missing.png", tmp_path]
    process = detect(first, *bad, last, "--json", status=1)
    assert [line["image"] for line in json_lines(process)] == [str(first), str(last)]
    *errors, summary = process.stderr.splitlines()
    assert [error.split(": ")[1] for error in errors] == list(map(str, bad))
    assert summary == "inferry: 4 of 6 pictures failed"


@pytest.mark.parametrize(
    ("model", "said"), [("nope", "this server has"), ("affine", "inferry.json")]
)
def test_a_wrong_model_is_reported_once(server, tmp_path, model, said):
    paths = write_pictures(tmp_path, 3)
    message = failure("detect", model, *paths, "--server", server.address)
    assert said in message
    assert message.count("inferry: ") == 1


def test_labels_and_file_names_stay_text(start_server, tmp_path):
    labels = [f'{i} "q" \\ \x1b[2J\x9b' for i in range(10)]
    server = start_server(generated_models.classifier(tmp_path / "odd", labels))
    path = tmp_path / os.fsdecode(b'a\n"\x1b[1m\xff.png')
    path.write_bytes(picture(0))
    command = ["classify", "odd", path, "--server", server.address, "--top-k", 10]

    text = cli(*command).stdout
    assert len(text.splitlines()) == 11
    assert text.replace("\n", "").isprintable()
    [line] = json_lines(cli(*command, "--json"))
    assert line["image"] == f'{tmp_path}/a\n"\x1b[1m\ufffd.png'
    assert sorted(entry["class_name"] for entry in line["classes"]) == labels


def test_a_terminal_gets_a_progress_bar_that_is_then_erased(detect, tmp_path):
    paths = write_pictures(tmp_path, 4)
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb", buffering=0) as writer:
        assert len(json_lines(detect(*paths, "--json", stderr=writer))) == 4
        writer.write(b"$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += reader.read(4096)
    assert b"[##########----------] 2/4" in shown
    assert shown.endswith(b"\r\x1b[K$")


def test_draw_writes_the_upright_picture_with_its_box(start_server, tmp_path):
    sample_model.write(tmp_path)
    server = start_server(tmp_path / "colours")
    photo = tmp_path / "photo.jpg"
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.linear_gradient("L").resize((400, 200)).convert("RGB").save(photo, exif=exif)

    out = tmp_path / "new" / "folder"
    cli("detect", "colours", photo, "--server", server.address, "--top-k", 1, "--draw", out,
        "--min-score", 0)  # fmt: skip
    drawn = np.asarray(Image.open(out / "photo.png"), int)
    upright = np.asarray(ImageOps.exif_transpose(Image.open(photo)), int)
    assert drawn.shape == (400, 200, 3)
    changed = np.abs(drawn - upright).max(axis=2) > 1
    # The model's box is the middle half, and its caption stands on its top left corner.
    assert changed[100:300, [50, 149]].all()
    assert changed[[100, 299], 50:150].all()
    assert changed[90:100, 50:80].all()
    changed[80:102, 50:150] = changed[298:300, 50:150] = False
    changed[100:300, [50, 51, 148, 149]] = False
    assert not changed.any()


def test_draw_overwrites_no_picture(detect, tmp_path):
    [path] = write_pictures(tmp_path, 1)
    Image.open(io.BytesIO(picture(1))).save(tmp_path / "0.webp")
    text = detect("0.png", "0.webp", "--draw", tmp_path, cwd=tmp_path).stdout
    assert path.read_bytes() == picture(0)
    assert sorted(os.listdir(tmp_path)) == ["0-2.png", "0-3.png", "0.png", "0.webp"]
    assert f"0.webp -> {tmp_path}/0-3.png\n" in text


def test_draw_replaces_its_own_drawings_and_no_other_file(detect, tmp_path):
    [original] = write_pictures(tmp_path, 1)
    for seed in (1, 2):
        Image.open(io.BytesIO(picture(seed))).resize((64 * seed, 64)).save(tmp_path / "0.webp")
        detect("0.webp", "--draw", tmp_path, cwd=tmp_path)
        with Image.open(tmp_path / "0-2.png") as drawing:
            assert (drawing.size, drawing.text) == ((64 * seed, 64), {"Software": "inferry"})
    assert original.read_bytes() == picture(0)
    assert sorted(os.listdir(tmp_path)) == ["0-2.png", "0.png", "0.webp"]
