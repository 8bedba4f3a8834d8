"""What `inferry quantize` does to keep its error low, with ONNX Runtime on the f32 source."""

import json
import re

import numpy as np
import pytest
from PIL import Image

from tests.e2e.cli_process import cli
from tests.parity.graphs import make_model
from tests.parity.runner import relative_l2, run, run_oracle
from tests.quantize import container
from tests.quantize.small_models import filters, noise, quantize, row, saved, write_samples

OUTLIER = 14


def with_an_outlier(activation):
    """Channel 0 of the trunk is far larger than the rest, and matters no more than they do."""
    large = np.float32([OUTLIER] + [1] * 15)
    weights = {
        "stem_w": filters(16, 4, 3, 3) * large[:, None, None, None],
        "stem_b": noise(16) / 4 * large,
        "reduce_w": filters(8, 8, 1, 1) / large.reshape(2, 8).repeat(4, 0)[..., None, None],
        "expand_w": filters(16, 8, 1, 1) * large[:, None, None, None],
        "head_w": filters(10, 16, 1, 1) / large[:, None, None],
    }
    text = f"""(float[N, 4, 12, 12] x) => (float[N, 10, 5, 5] head) {{
        stem = Conv(x, stem_w, stem_b)
        bent = {activation}
        pool = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(bent)
        reduce = Conv<group = 2>(pool, reduce_w)
        expand = Conv(reduce, expand_w)
        sum = Add(expand, pool)
        head = Conv(sum, head_w)
    }}"""
    return make_model(text, **weights)


def quantized_error(folder, activation):
    source = saved(with_an_outlier(activation), folder / "source")
    quantize(source, write_samples(folder / "samples", 4, 12, 12), folder / "out", "--tolerance", 1)
    x = {"x": noise(4, 4, 12, 12, seed=100)}
    return source, relative_l2(run(folder / "out", x, "cpu"), run_oracle(source, x))


@pytest.mark.parametrize("activation", ["Relu(stem)", "LeakyRelu(stem)"])
def test_a_large_channel_leaves_the_others_their_levels(tmp_path, activation):
    """One range for all channels would give an error of 0.07."""
    source, error = quantized_error(tmp_path, activation)
    assert error < 0.035
    np.save(tmp_path / "x.npy", noise(1, 4, 12, 12, seed=100))
    options = ["--reference", source, "--input", tmp_path / "x.npy", "--tolerance", 0.05]
    report = cli("compare", tmp_path / "out", *options).stdout
    assert row(report, "First mismatch") == "none"
    assert len(re.findall(r"^ +\d+ +\d\S+ +cpu .*\(equalised\)$", report, re.MULTILINE)) == 3


def test_a_channel_is_not_divided_through_an_activation_that_would_change(tmp_path):
    _, error = quantized_error(tmp_path, "HardSwish(stem)")
    assert "equalised" not in json.dumps(container.read(tmp_path / "out")[0])
    assert 0.05 < error < 0.2


def test_weights_make_up_for_each_others_rounding(tmp_path):
    """The inputs lie near a plane of few dimensions, as a picture's neighbouring pixels do."""
    weights = filters(16, 64)
    text = "(float[N, 64] x) => (float[N, 16] y) { y = Gemm<transB = 1>(x, w) }"
    source = saved(make_model(text, w=weights), tmp_path / "source")
    rows = noise(1000, 8) @ noise(8, 64) + noise(1000, 64) / 100
    (tmp_path / "samples").mkdir()
    np.save(tmp_path / "samples/x.npy", rows[:800])
    quantize(source, tmp_path / "samples", tmp_path / "out")

    description, data = container.read(tmp_path / "out")
    constants = {(c["dtype"], *c["shape"]): c for c in description["graphs"][0]["constants"]}
    levels = np.frombuffer(data, np.int8, weights.size, constants["i8", 16, 64]["offset"])
    scales = np.frombuffer(data, np.float32, 16, constants["f32", 16, 1]["offset"])[:, None]

    def error(levels):
        return np.linalg.norm(rows[800:] @ (levels.reshape(16, 64) * scales - weights).T)

    assert error(levels) < error(np.round(weights / scales)) / 3
    assert np.abs(levels.astype(int).reshape(-1, 2).sum(axis=1)).max() <= 128


@pytest.mark.parametrize("layout", ["nchw", "nhwc"])
def test_the_first_layer_reads_a_pictures_own_levels(tmp_path, layout):
    """Its filters each pass one pixel on, so that only a rounding of the input could show."""
    mean, std = [120, 110, 100], [20, 60, 90]
    picks = np.eye(27, dtype=np.float32).reshape(27, 3, 3, 3)
    shape, first = {
        "nchw": ("N, 3, 8, 8", "Identity(x)"),
        "nhwc": ("N, 8, 8, 3", "Transpose<perm = [0, 3, 1, 2]>(x)"),
    }[layout]
    text = f"""(float[{shape}] x) => (float[N, 27, 7, 7] y) {{
        planes = {first}
        y = Conv<pads = [1, 0, 0, 1]>(planes, w)
    }}"""
    source = saved(make_model(text, w=picks), tmp_path / "source")
    image = {"layout": layout, "channels": "rgb", "resize": "stretch", "mean": mean, "std": std}
    (source.parent / "inferry.json").write_text(json.dumps({"image": image}))
    pixels = np.random.default_rng(0).integers(0, 256, (2, 8, 8, 3), np.uint8)
    (tmp_path / "pictures").mkdir()
    Image.fromarray(pixels[0] // 2).save(tmp_path / "pictures/dark.png")
    quantize(source.parent, tmp_path / "pictures", tmp_path / "out")

    normal = np.float32((pixels[1:] - np.float32(mean)) / std)
    x = {"x": np.ascontiguousarray(normal.transpose(0, 3, 1, 2)) if layout == "nchw" else normal}
    assert "Int8 Conv" in cli("inspect", tmp_path / "out").stdout
    assert relative_l2(run(tmp_path / "out", x, "cpu"), run_oracle(source, x)) < 1e-4


def test_a_deviation_too_small_to_fold_into_the_first_layer(tmp_path):
    text = "(float[N, 3, 2, 2] x) => (float[N, 4, 2, 2] y) { y = Conv(x, w) }"
    source = saved(make_model(text, w=filters(4, 3, 1, 1)), tmp_path / "source")
    image = {"channels": "rgb", "resize": "stretch", "std": [1e-20] * 3, "mean_std_as_given": True}
    (source.parent / "inferry.json").write_text(json.dumps({"image": image}))
    (tmp_path / "pictures").mkdir()
    Image.new("RGB", (2, 2), "white").save(tmp_path / "pictures/white.png")
    said = quantize(source.parent, tmp_path / "pictures", tmp_path / "out", status=1).stderr
    assert "calibrate on real inputs" in said
