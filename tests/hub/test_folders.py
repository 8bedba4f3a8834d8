"""Which file and which configs a path stands for."""

import json

import onnx
import pytest

from tests.e2e.cli_process import cli

PROCESSOR = {"image_processor_type": "ViTImageProcessor", "size": 8}


def write_onnx(file, output="logits", **metadata):
    model = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["": 13]>
        means (float[N, 3, 8, 8] pixel_values) => (float[N, 3] {output}) {{
            {output} = ReduceMean<axes = [2, 3], keepdims = 0>(pixel_values)
        }}""")
    onnx.helper.set_model_props(model, metadata)
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(model.SerializeToString())


@pytest.fixture
def snapshot(tmp_path):
    """A repository as the hub's cache keeps it: links to files named by their hashes."""
    root = tmp_path / "models--someone--tiny-vit"
    write_onnx(root / "blobs/a")
    write_onnx(root / "blobs/b", "quantized_logits")
    (root / "blobs/c").write_text(json.dumps(PROCESSOR))
    folder = root / "snapshots/0123abcd"
    (folder / "onnx").mkdir(parents=True)
    (folder / "onnx/model.onnx").symlink_to("../../../blobs/a")
    (folder / "onnx/model_int8.onnx").symlink_to("../../../blobs/b")
    (folder / "preprocessor_config.json").symlink_to("../../blobs/c")
    (root / "refs").mkdir()
    (root / "refs/main").write_text("0123abcd")
    return folder


@pytest.mark.parametrize("path", [".", "../..", "onnx/model.onnx"])
def test_cache_gives_the_plain_export_with_its_processor(snapshot, path):
    report = cli("inspect", snapshot / path).stdout
    assert "preprocessor_config.json" in report
    assert "quantized_logits" not in report
    assert ("tiny-vit" in report) or path.endswith(".onnx")


def test_model_file_picks_a_variant(snapshot):
    (snapshot / "inferry.json").write_text('{"model_file": "onnx/model_int8.onnx"}')
    assert "quantized_logits" in cli("inspect", snapshot).stdout


@pytest.mark.parametrize("config", ["inferry.json", "onnx/inferry.json"])
@pytest.mark.parametrize("path", [".", "onnx", "onnx/model.onnx"])
def test_config_counts_on_either_level(snapshot, config, path):
    (snapshot / config).write_text('{"image": {"resize": "letterbox_top_left"}}')
    assert "letterbox_top_left" in cli("inspect", snapshot / path).stdout


def test_file_in_capitals_takes_the_config_beside_it(tmp_path):
    write_onnx(tmp_path / "NET.ONNX")
    (tmp_path / "inferry.json").write_text('{"image": {"resize": "letterbox_top_left"}}')
    assert "letterbox_top_left" in cli("inspect", "NET.ONNX", cwd=tmp_path).stdout


def test_config_of_a_neighbour_is_left_alone(tmp_path):
    write_onnx(tmp_path / "a.onnx")
    (tmp_path / "inferry.json").write_text('{"model_file": "b.onnx", "image": {"width": 99}}')
    assert "image.width" not in cli("inspect", tmp_path / "a.onnx").stdout


def test_ultralytics_metadata_needs_no_config(tmp_path):
    names = str(dict(enumerate("abc")))
    write_onnx(tmp_path / "best.onnx", task="classify", imgsz="[8, 8]", stride="1", names=names)
    assert "center_crop" in cli("inspect", tmp_path).stdout
