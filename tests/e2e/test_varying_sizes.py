"""Through the server: ranks that depend on sizes, and models that made-up inputs do not suit."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import huggingface_hub
import numpy as np
import onnx
import pytest

import inferry
from tests.e2e.generated_models import value
from tests.e2e.oracle import picture
from tests.e2e.raw_http import body_of
from tests.e2e.server_process import PATIENCE
from tests.parity.capped import SANITIZED
from tests.parity.graphs import make_model, save
from tests.parity.runner import relative_l2, run, run_oracle
from tests.trained.fetch import from_wheel

SQUEEZED = """(float[n, 5, h] x) => (float[] y) {
  s = Squeeze(x)
  y = Softmax<axis = 0>(s)
}"""


@pytest.fixture
def serve(start_server, tmp_path):
    """Serves a file as "m", and gives the server and a client."""
    clients = []

    def start(path, **files):
        folder = tmp_path / "m"
        folder.mkdir()
        for name, text in files.items():
            (folder / name.replace("_", ".")).write_text(text)
        (folder / "model.onnx").write_bytes(Path(path).read_bytes())
        server = start_server(folder, "--threads", 2)
        clients.append(inferry.Client(server.address, timeout=PATIENCE))
        return server, clients[-1]

    yield start
    for client in clients:
        client.close()


def output_over_http(server, x, **fields):
    connection = http.client.HTTPConnection(server.http_address, timeout=PATIENCE)
    connection.request("POST", "/v2/models/m/infer", json.dumps(json.loads(body_of(x)) | fields))
    [output] = json.load(connection.getresponse())["outputs"]
    connection.close()
    return output


def infer_over_http(server, x):
    output = output_over_http(server, x)
    return np.array(output["data"], "f").reshape(output["shape"])


def test_concurrent_requests_each_get_the_rank_of_their_own_sizes(serve, tmp_path):
    path = save(make_model(SQUEEZED), tmp_path)
    server, client = serve(path)
    rng = np.random.default_rng(0)
    inputs = [rng.random((n, 5, h), "f") for _ in range(6) for n in (1, 1, 3) for h in (1, 2)]

    def ask(x):
        return client.predict("m", x)["y"], infer_over_http(server, x)

    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(ask, inputs))
    for x, both in zip(inputs, answers, strict=True):
        assert relative_l2(both, run_oracle(path, {"x": x}) * 2) < 1e-5


@pytest.mark.parametrize(
    ("width", "output"),
    [(5, "dims: [5]"), (5, ""), (1, "dims: [1]"), (1, "dims: [1] reshape { shape: [] }")],
)
def test_a_lone_row_keeps_the_batch_axis_of_a_triton_config(serve, tmp_path, width, output):
    model = make_model(f"(float[n, {width}, 1] x) => (float[] y) {{ y = Squeeze(x) }}")
    config = f"""max_batch_size: 4
        input {{ name: "x" data_type: TYPE_FP32 dims: [{width}, 1] }}
        output {{ name: "y" data_type: TYPE_FP32 {output} }}"""
    server, _ = serve(save(model, tmp_path), config_pbtxt=config)
    best = [{"name": "y", "parameters": {"classification": 1}}]
    for rows in (1, 3):
        x = np.arange(rows * width, dtype="f").reshape(rows, width, 1)
        np.testing.assert_array_equal(infer_over_http(server, x), x[..., 0], strict=True)
        classes = output_over_http(server, x, outputs=best)["data"]
        assert [int(text.split(":")[1]) for text in classes] == [width - 1] * rows


def test_a_classifier_that_ends_in_a_squeeze_takes_pictures(serve, tmp_path):
    def scores(axes):
        text = f"""(float[n, 3, 8, 8] x) => (float[] y) {{
          c = Conv(x, filters)
          p = GlobalAveragePool(c)
          y = Squeeze(p{axes})
        }}"""
        return make_model(text, filters=(4, 3, 3, 3), spatial=[2, 3])

    config = {"image": {"resize": "stretch", "channels": "RGB", "std": [255] * 3}, "classifier": {}}
    _, client = serve(save(scores(""), tmp_path), inferry_json=json.dumps(config))
    files = [picture(seed) for seed in range(3)]
    [rows] = client.predict_images("m", files).values()
    classified = client.classify_batch("m", files, top_k=4)
    for file, row, found in zip(files, rows, classified, strict=True):
        [logits] = client.predict_images("m", [file]).values()
        assert logits.shape == (4,)
        np.testing.assert_array_equal(row, logits, strict=True)
        assert [answer.class_id for answer in found] == np.argsort(-logits).tolist()


# In each, a value in [0, 1) asks for vastly more than `speed`, as given, does.
COSTLY = {
    "memory": "big = ConstantOfShape(square) e = Add(big, speed) y = ReduceMax(e)",
    "products": """big = ConstantOfShape(square) e = Add(big, speed)
        a = MatMul(e, e) b = MatMul(a, e) c = MatMul(b, e) d = MatMul(c, e) y = ReduceMax(d)""",
    "iterations": """count = Squeeze(length) y = Loop(count, , speed) <
        body = b (int64 i, bool going, float[1] v) => (bool on, float[1] w) {
          on = Identity(going)
          e = Expand(v, block) p = MatMul(e, e) t = Tanh(p) m = ReduceMax<keepdims = 0>(t)
          w = Reshape(m, one)
        }>""",
    "growing": """count = Squeeze(length) y = Loop(count, , speed) <
        body = b (int64 i, bool going, float[k] v) => (bool on, float[l] w) {
          on = Identity(going)
          more = Expand(speed, eight) w = Concat<axis = 0>(v, more)
        }>""",
}


@pytest.mark.parametrize("cost", COSTLY)
def test_made_up_values_do_not_hold_up_a_load(serve, tmp_path, cost):
    model = make_model(
        f"""(float[1] speed) => (float[] y) {{
          least = Max(speed, slowest)
          real = Div(distance, least)
          length = Cast<to = 7>(real)
          square = Concat<axis = 0>(length, length)
          {COSTLY[cost]}
        }}""",
        distance=[500000.0 if cost == "iterations" else 12000.0],
        slowest=[1.0],
        block=[512, 512],
        one=[1],
        eight=[8],
    )
    path = save(model, tmp_path)
    server, client = serve(path)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    if not SANITIZED:  # It holds back freed memory.
        assert int(status.split("VmHWM:")[1].split()[0]) < 500_000
    speed = np.array([1e5 if cost == "iterations" else 3000], "f")
    answer = client.predict("m", speed)["y"]
    assert relative_l2([answer], run_oracle(path, {"speed": speed})) < 1e-5


def test_silero_vad(serve):
    path = from_wheel("silero_vad.onnx")
    _, client = serve(path)
    rng = np.random.default_rng(0)
    for rate, length, rows in ((16000, 576, 1), (8000, 288, 1), (16000, 576, 2)):
        ours = theirs = np.zeros((2, rows, 128), "f")
        for step in range(5):
            tone = np.sin(np.arange(length) * (step + 1) * 900 / rate)
            inputs = {
                "input": (tone * rng.random((rows, length))).astype("f"),
                "sr": np.array(rate),
            }
            speech, ours = client.predict("m", {**inputs, "state": ours}).values()
            expected, theirs = run_oracle(path, {**inputs, "state": theirs})
            assert relative_l2([speech, ours], [expected, theirs]) < 1e-4


def test_kokoro(serve, tmp_path):
    """It takes the angle of spectra that are 0 but for rounding, and with no real voice that
    decides the waveform. So the halves before and after that are compared."""
    repository = "onnx-community/Kokoro-82M-v1.0-ONNX"
    path = huggingface_hub.try_to_load_from_cache(repository, "onnx/model.onnx")
    if not isinstance(path, str):
        pytest.skip(f"needs {repository} in the local Hugging Face cache")
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": np.zeros((1, 256), "f"),
        "speed": np.ones(1, "f"),
    }
    [whole] = serve(path)[1].predict("m", inputs).values()

    model = onnx.load(path)
    [transform] = (node for node in model.graph.node if node.op_type == "STFT")
    given, transform.output[0] = transform.output[0], "spectra"
    samples = np.random.default_rng(0).normal(0, 0.1, (1, whole.size // 5 + 1, 11, 2))
    inputs[given] = samples.astype("f")
    model.graph.input.append(value(given, [1, "frames", 11, 2]))
    model.graph.output.append(value("spectra", None))
    path = save(model, tmp_path)
    ours, theirs = run(path, inputs, "cpu"), run_oracle(path, inputs)
    assert whole.shape == theirs[0].shape
    assert np.isfinite(whole).all()
    assert relative_l2(ours[:1], theirs[:1]) < 1e-3
    # Sines of f32 phases that reach thousands of radians.
    assert relative_l2(ours[1:], theirs[1:]) < 1e-2
