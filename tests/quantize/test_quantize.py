"""`inferry quantize`, with ONNX Runtime on the f32 source as the oracle."""

import json
import os
import pty
import re
import shutil

import numpy as np
import pytest
from PIL import Image

import inferry
from tests.bench import checkpoints
from tests.e2e import generated_models
from tests.e2e.cli_process import cli
from tests.e2e.oracle import Oracle, damaged_picture, picture
from tests.e2e.server_process import PATIENCE, SHARED, ServerProcess
from tests.mxnet import checkpoints as mxnet
from tests.mxnet import networks
from tests.parity.graphs import make_model
from tests.parity.runner import CONTEXTS, relative_l2, run, run_oracle
from tests.quantize import container
from tests.quantize.small_models import (
    LAYERS,
    filters,
    noise,
    quantize,
    row,
    saved,
    trunk,
    write_samples,
)

# A few layers of 8 bits stay well within this.
CLOSE = 0.05


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return saved(trunk(), tmp_path_factory.mktemp("trunk"))


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    return write_samples(tmp_path_factory.mktemp("samples") / "all", 1, 3, 16, 16)


@pytest.fixture(scope="module")
def quantized(source, samples, tmp_path_factory):
    """The folder, and the report."""
    folder = tmp_path_factory.mktemp("quantized") / "new" / "trunk-int8"
    return folder, quantize(source, samples, folder).stdout


def write_pictures(folder, count=20):
    for seed in range(count):
        path = folder / f"class {seed % 2}" / f"{seed}.{'PNG' if seed % 3 else 'png'}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture(seed))
    (folder / "README.txt").write_text("not a sample")
    (folder / "._hidden.png").write_text("not a picture")
    return folder


@pytest.mark.parametrize("context", CONTEXTS)
def test_it_agrees_with_f32_on_new_inputs_and_takes_a_batch(source, quantized, context):
    x = noise(3, 3, 16, 16, seed=100)
    expected = np.concatenate([run_oracle(source, {"x": one[None]})[0] for one in x])
    assert 1e-4 < relative_l2(run(quantized[0], {"x": x}, context), [expected]) < CLOSE


def test_every_layer_is_an_integer_one_and_the_trunk_stays_in_8_bits(quantized):
    plan = cli("inspect", quantized[0]).stdout.partition("\nPlan\n")[2]
    assert len(re.findall("Int8 (Conv|Dense)", plan)) == len(LAYERS)
    assert "f32[" not in plan[: plan.index("Concat")]


def test_the_reported_error_is_that_of_the_samples_held_out(source, samples, quantized):
    folder, report = quantized
    assert row(report, "Calibration") == "18 samples"
    assert row(report, "Layers") == f"{len(LAYERS)} in int8, 0 kept in f32"
    assert "on 6 more, held out" in report
    held_out = [{"x": np.load(path)} for path in sorted(samples.iterdir())[3::4]]
    errors = [relative_l2(run(folder, x, "cpu"), run_oracle(source, x)) for x in held_out]
    assert float(row(report, "Error").split(",")[0]) == pytest.approx(np.mean(errors), rel=0.02)


def test_the_speed_up_is_the_ratio_of_the_times_beside_it(quantized):
    pattern = r"(none, )?(\S+)x: (\S+) ms against (\S+) ms"
    none, *figures = re.match(pattern, row(quantized[1], "Speed-up")).groups()
    speed_up, int8, f32 = map(float, figures)
    assert abs(speed_up - f32 / int8) <= 0.005 + 0.001 * speed_up
    assert bool(none) == (speed_up < 1.05)


def with_held_out_scaled(samples, folder, factor):
    """Gives the samples that are held out."""
    held_out = sorted(shutil.copytree(samples, folder).iterdir())[3::4]
    for path in held_out:
        np.save(path, np.load(path) * np.float32(factor))
    return [{"x": np.load(path)} for path in held_out]


def test_samples_that_are_held_out_do_not_calibrate(source, samples, quantized, tmp_path):
    with_held_out_scaled(samples, tmp_path / "others", 10)
    quantize(source, tmp_path / "others", tmp_path / "out", "--tolerance", 1)
    assert container.read(tmp_path / "out") == container.read(quantized[0])


def test_a_tolerance_missed_on_them_keeps_more_layers_in_f32(source, samples, tmp_path):
    held_out = with_held_out_scaled(samples, tmp_path / "others", 1.5)
    process = quantize(source, tmp_path / "others", tmp_path / "out")
    assert "missed the tolerance until" in process.stderr
    errors = [relative_l2(run(tmp_path / "out", x, "cpu"), run_oracle(source, x)) for x in held_out]
    assert np.mean(errors) <= 0.05
    reported = float(row(process.stdout, "Error").split(",")[0])
    assert reported == pytest.approx(np.mean(errors), rel=0.02)


def test_a_tolerance_that_no_layer_meets_on_them_is_a_failure(source, samples, tmp_path):
    with_held_out_scaled(samples, tmp_path / "others", 10)
    process = quantize(source, tmp_path / "others", tmp_path / "out", status=1)
    assert re.search("samples held out.*no layer can be quantized within", process.stderr)
    assert not (tmp_path / "out").exists()


def test_neighbouring_weights_cannot_saturate_16_bits(quantized):
    description, data = container.read(quantized[0])
    constants = description["graphs"][0]["constants"]
    layers = [c for c in constants if c["dtype"] == "i8" and np.prod(c["shape"]) > 1]
    assert len(layers) == len(LAYERS)
    for layer in layers:
        levels = np.frombuffer(data, np.int8, np.prod(layer["shape"]), layer["offset"]).astype(int)
        channels = layer["shape"][-1]
        if channels % 2 == 0:
            assert 126 <= np.abs(levels.reshape(-1, 2).sum(axis=1)).max() <= 128
        else:
            assert np.abs(levels).max() == (127 if channels == 1 else 64)


def test_rounding_keeps_the_sum_of_each_channels_taps(tmp_path):
    """Filters that look for edges must stay blind to a picture's brightness."""
    edges = filters(8, 4, 5, 5)
    edges -= edges.mean(axis=(2, 3), keepdims=True)
    text = "(float[N, 4, 8, 8] x) => (float[N, 8, 4, 4] y) { y = Conv(x, w) }"
    path = saved(make_model(text, w=edges), tmp_path / "model")
    quantize(path, write_samples(tmp_path / "samples", 4, 8, 8), tmp_path / "out")
    brightness = np.float32([0, 2])[:, None, None, None] * np.ones((4, 8, 8), np.float32)
    [[dark, bright]] = run(tmp_path / "out", {"x": brightness}, "cpu")
    np.testing.assert_allclose(bright, dark, atol=1e-6)


def test_a_sensitive_layer_stays_in_f32(tmp_path):
    """Channel 0 of the input of `fragile` is huge and unused, so 8 bits lose the other ones."""
    spiky, blind = filters(32, 32, seed=2), filters(32, 32, seed=3)
    spiky[:, 0] *= 32000
    blind[0] = 0
    text = """(float[N, 32] x) => (float[N, 32] last) {
        first = MatMul(x, a)
        bent = Tanh(first)
        spiky = MatMul(bent, b)
        fragile = MatMul(spiky, c)
        last = MatMul(fragile, d)
    }"""
    model = make_model(text, a=filters(32, 32), b=spiky, c=blind, d=filters(32, 32, seed=4))
    path = saved(model, tmp_path / "model")
    samples = write_samples(tmp_path / "samples", 200, 32, count=1)
    x = {"x": noise(8, 32, seed=100)}

    report = quantize(path, samples, tmp_path / "careful").stdout
    assert [line.split()[-1] for line in report.partition("Kept in f32\n")[2].splitlines()] == [
        "node",
        "fragile",
    ]
    assert relative_l2(run(tmp_path / "careful", x, "cpu"), run_oracle(path, x)) < CLOSE
    quantize(path, samples, tmp_path / "careless", "--tolerance", 1)
    assert relative_l2(run(tmp_path / "careless", x, "cpu"), run_oracle(path, x)) > 0.5


def test_a_classifier_and_a_detector_are_served_with_their_settings(tmp_path):
    pictures = write_pictures(tmp_path / "pictures")
    reports = {}
    for write in (generated_models.classifier, generated_models.detector):
        source = write(tmp_path / "f32" / write.__name__)
        reports[source.name] = quantize(source, pictures, tmp_path / "int8" / source.name).stdout
    assert row(reports["classifier"], "Calibration") == "15 pictures"
    assert re.match(r"\d of 5 ", row(reports["classifier"], "Same top class"))
    assert row(reports["detector"], "Same objects")

    oracle = Oracle(tmp_path / "f32")
    file = picture(100)
    classes, objects = oracle.classify(file), oracle.detect(file, 0.65)
    shutil.rmtree(tmp_path / "f32")
    with (
        ServerProcess("--model-repository", tmp_path / "int8") as server,
        inferry.Client(server.address, timeout=PATIENCE) as client,
    ):
        found = {c.class_name: c.probability for c in client.classify("classifier", file, top_k=10)}
        boxes = client.detect("detector", file)
    assert [found[name] for _, name, _ in classes] == pytest.approx(
        [probability for *_, probability in classes], abs=0.01
    )
    assert objects
    for _, name, probability, box in objects:
        assert any(
            (d.class_name, d.probability) == (name, pytest.approx(probability, abs=0.02))
            and np.allclose(d.box, box, atol=0.2)
            for d in boxes
        )


def settings_of(path):
    """Those for pictures, without their sources."""
    report = cli("inspect", path).stdout
    return re.findall(r"^  ((?:image|detector|classifier|label_n)\S+) +(.*?)  +from", report, re.M)


def test_a_hugging_face_folder_brings_its_processor_and_labels(tmp_path):
    model = checkpoints.resnet(depths=(1,))
    model.config["id2label"] = {i: f'"class"\n{i}' for i in range(checkpoints.CLASSES)}
    model.config["architectures"] = ["ResNetForImageClassification"]
    model.save(tmp_path / "hub")
    processor = {"image_processor_type": "ViTImageProcessor", "size": 32, "image_mean": [1 / 3] * 3}
    (tmp_path / "hub/preprocessor_config.json").write_text(json.dumps(processor))
    quantize(tmp_path / "hub", write_pictures(tmp_path / "pictures", 4), tmp_path / "out")
    assert ("classifier.activation", "softmax") in settings_of(tmp_path / "out")
    assert settings_of(tmp_path / "out") == settings_of(tmp_path / "hub")
    config = json.loads((tmp_path / "out/inferry.json").read_text())
    assert config["label_names"] == list(model.config["id2label"].values())


def test_an_mxnet_checkpoint(tmp_path):
    net = mxnet.Net()
    weights, bias = filters(8, 32), noise(8)
    operands = net.input("data"), net.weight("w", weights), net.weight("b", bias)
    symbol = net.symbol(net.add("FullyConnected", *operands, num_hidden=8))
    prefix = mxnet.save(tmp_path / "dense", symbol, net.params)
    quantize(prefix, write_samples(tmp_path / "samples", 1, 32), tmp_path / "out")
    x = noise(4, 32, seed=100)
    outputs = run(tmp_path / "out", {"data": x}, "cpu")
    assert 1e-4 < relative_l2(outputs, [x @ weights.T + bias]) < CLOSE


def test_an_ssd_of_unknown_size_still_needs_its_size(tmp_path):
    prefix = mxnet.save(tmp_path / "ssd", *networks.training_ssd())
    samples = write_samples(tmp_path / "samples", 1, 3, 32, 32, count=4)
    quantize(prefix, samples, tmp_path / "out", "--tolerance", 1)
    config = json.loads((tmp_path / "out/inferry.json").read_text())
    assert "image" not in config
    config["image"] = {"width": 32, "height": 32}
    (tmp_path / "out/inferry.json").write_text(json.dumps(config))
    assert "detect" in row(cli("inspect", tmp_path / "out").stdout, "Tasks")


@pytest.mark.parametrize("name", ["onnx/ultraface-rfb320", "onnx/yolox-nano"])
def test_public_detectors_keep_their_settings(name, tmp_path):
    if not (SHARED / "models" / name).is_dir():
        pytest.skip(f"needs {SHARED / 'models' / name}; set INFERRY_SHARED_DIR")
    (tmp_path / "pictures").mkdir()
    Image.open(SHARED / "images/astronaut.png").save(tmp_path / "pictures/astronaut.jpg")
    source = SHARED / "models" / name
    report = quantize(source, tmp_path / "pictures", tmp_path / "out", "--tolerance", 1).stdout
    assert row(report, "Where f32 is above 0.5").endswith("(100.0%)")
    assert settings_of(tmp_path / "out") == settings_of(source)


def test_every_layout_of_several_inputs_gives_the_same_model(tmp_path):
    text = """(int64[N, L] ids, float[N, L] weight) => (float[N, L, 8] y) {
        vectors = Gather(table, ids)
        column = Unsqueeze(weight, axes)
        scaled = Mul(vectors, column)
        y = MatMul(scaled, dense)
    }"""
    path = saved(make_model(text, table=(50, 16), axes=[2], dense=(16, 8)), tmp_path / "model")
    inputs = {"ids": np.random.default_rng(0).integers(0, 50, (6, 5)), "weight": noise(6, 5)}
    layouts = ["{row}/{name}.npy", "{name}/{row}.npy", "{row}/{place}.npy", "{name}.npy"]
    files = []
    for index, layout in enumerate(layouts):
        for place, (name, array) in enumerate(inputs.items()):
            for number, part in enumerate(array if "row" in layout else [array]):
                file = tmp_path / f"in{index}" / layout.format(row=number, name=name, place=place)
                file.parent.mkdir(parents=True, exist_ok=True)
                np.save(file, part)
        process = quantize(path, tmp_path / f"in{index}", tmp_path / f"out{index}")
        assert row(process.stdout, "Calibration") == "6 samples"
        assert "too few samples" in process.stderr
        files.append(container.read(tmp_path / f"out{index}"))
    assert all(file == files[0] for file in files)
    assert relative_l2(run(tmp_path / "out0", inputs, "cpu"), run_oracle(path, inputs)) < CLOSE

    (tmp_path / "in0/3/weight.npy").unlink()
    said = quantize(path, tmp_path / "in0", tmp_path / "out", status=1).stderr
    assert 'in0/3 has no file for the input "weight"' in said


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (None, "No such file"),
        ({"notes.txt": b""}, "holds no samples"),
        ({"a.npy": b"\x93NUMPY"}, "a.npy"),
        (
            {"a.npy": noise(1, 3, 8, 8)},
            'a.npy holds f32[1, 3, 8, 8], but the input "x" is f32[1, 3,',
        ),
        ({"a.npy": np.ones((1, 3, 16, 16))}, "a.npy holds f64"),
        ({"a.npy": np.full((3, 16, 16), np.nan, np.float32)}, "a.npy holds NaN"),
        ({"a.npy": np.full((3, 16, 16), np.inf, np.float32)}, "not finite"),
        ({"a.png": picture(0)}, "inferry.json"),
        ({"a.TIF": picture(0, file_format="TIFF")}, "inferry.json"),
        ({"a.png": picture(0), "b.npy": noise(3, 16, 16)}, "give one kind"),
    ],
    ids=range(10),
)
def test_bad_samples_are_named_and_nothing_is_written(source, tmp_path, files, said):
    for name, content in (files or {}).items():
        path = tmp_path / "samples" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content) if isinstance(content, bytes) else np.save(path, content)
    assert said in quantize(source, tmp_path / "samples", tmp_path / "out", status=1).stderr
    assert set(os.listdir(tmp_path)) <= {"samples"}


@pytest.mark.parametrize("content", [b"no picture", damaged_picture()], ids=["header", "pixels"])
def test_a_bad_picture_is_named(tmp_path, content):
    (write_pictures(tmp_path / "pictures") / "worst.png").write_bytes(content)
    model = generated_models.classifier(tmp_path / "model")
    assert "worst.png" in quantize(model, tmp_path / "pictures", tmp_path / "out", status=1).stderr
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_quantized_is_refused(source, samples, quantized, tmp_path):
    def refusal(model, samples, *options):
        return quantize(model, samples, tmp_path / "out", *options, status=1).stderr

    assert "quantized already" in refusal(quantized[0], samples)
    assert "no layer can be quantized within" in refusal(source, samples, "--tolerance", 0)
    plain = generated_models.centred(tmp_path / "centred")
    assert "nothing to quantize" in refusal(plain, write_samples(tmp_path / "rows", 2, 4, count=1))
    assert not (tmp_path / "out").exists()


def test_nothing_is_replaced_but_an_empty_folder(source, samples, tmp_path):
    (tmp_path / "file").write_text("mine")
    for output in (tmp_path, tmp_path / "file"):
        assert "never replaced" in quantize(source, samples, output, status=1).stderr
    assert "cannot make" in quantize(source, samples, tmp_path / "file/below", status=1).stderr
    (tmp_path / "empty").mkdir()
    quantize(source, samples, f"{tmp_path}/empty/")
    names = sorted(str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*"))
    assert names == ["empty", "empty/inferry.json", "empty/model.inferry", "file"]
    assert (tmp_path / "file").read_text() == "mine"


def test_a_full_disk_leaves_no_folder(source, samples, tmp_path):
    full = ["env", "--ignore-signal=XFSZ", "prlimit", "--fsize=1000"]
    process = quantize(source, samples, tmp_path / "out", status=1, launcher=full)
    assert "File too large" in process.stderr
    assert os.listdir(tmp_path) == []


def test_a_terminal_shows_progress(source, tmp_path):
    samples = write_samples(tmp_path / "samples", 3, 16, 16, count=4)
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as reader, open(terminal, "wb", buffering=0) as writer:
        quantize(source, samples, tmp_path / "out", stderr=writer)
        writer.write(b"$")
        shown = b""
        while not shown.endswith(b"$"):
            shown += reader.read(4096)
    assert b"Calibrating [##########----------] 2/4" in shown
