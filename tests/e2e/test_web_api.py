"""/v1/models/NAME:TASK with a raw body, a form or JSON."""

import base64
import json
import subprocess

import numpy as np
import pytest

from tests.e2e import wire
from tests.e2e.browser import chromium
from tests.e2e.generated_models import ECHO_TYPES, node, save, value
from tests.e2e.oracle import picture, prepare
from tests.e2e.server_process import PATIENCE
from tests.e2e.triton_calls import assert_refused, exchange
from tests.pipelines import models

DETECT, CLASSIFY = "/v1/models/detector:detect", "/v1/models/classifier:classify"
PREDICT = "/v1/models/affine:predict"
FILES = [picture(0), picture(1, 80, 48)]
FORM = {"Content-Type": "multipart/form-data; boundary=cut"}


def encoded(data):
    return base64.b64encode(data).decode()


def form(*parts):
    """Each part is its headers and its content."""
    pieces = [b"--cut\r\n" + head.encode() + b"\r\n\r\n" + body + b"\r\n" for head, body in parts]
    return b"".join(pieces) + b"--cut--\r\n"


def field(name, more=""):
    return f'Content-Disposition: form-data; name="{name}"{more}'


def answer(server, path, body, headers=None):
    status, _, text = exchange(server, path, body, headers)
    assert status == 200, text
    return json.loads(text)


def assert_boxes(result, expected):
    assert [each["class_name"] for each in result["detections"]] == [e[1] for e in expected] != []
    keys = ["probability", "x_min", "y_min", "x_max", "y_max"]
    actual = [[each[key] for key in keys] for each in result["detections"]]
    np.testing.assert_allclose(actual, [[e[2], *e[3]] for e in expected], atol=1e-2)


def test_curl_sends_files_under_any_names_with_options(server, oracle, tmp_path):
    for i, file in enumerate(FILES):
        (tmp_path / f"{i}").write_bytes(file)
    parts = ["-F", "photo=@0", "-F", "min_score=0.7", "-F", "top_k=@1"]
    command = ["curl", "-sS", "--noproxy", "*", *parts, f"http://{server.http_address}{DETECT}"]
    reply = json.loads(subprocess.check_output(command, cwd=tmp_path, timeout=PATIENCE))
    assert (reply["model"], reply["model_version"]) == ("detector", "1")
    for result, file in zip(reply["results"], FILES, strict=True):
        assert_boxes(result, oracle.detect(file, 0.7))


@pytest.mark.parametrize(
    "write",
    [
        encoded,
        lambda file: base64.encodebytes(file).decode().replace("\n", "\r\n"),
        lambda file: "data:image/png;base64," + encoded(file),
        lambda file: encoded(file).rstrip("="),
    ],
)
def test_json_takes_base64_as_tools_write_it(server, oracle, write):
    body = b"\xef\xbb\xbf" + json.dumps({"images": list(map(write, FILES))}).encode() + b"\r\n"
    for result, file in zip(
        answer(server, f"{DETECT}?top_k=2", body)["results"], FILES, strict=True
    ):
        assert_boxes(result, oracle.detect(file)[:2])


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ('Multipart/Form-Data; charset=utf-8; Boundary="cut"', form((field("images"), FILES[0]))),
        (None, b"preamble\r\n" + form((field("a", '; filename="a;\\"b"'), FILES[0])) + b"more"),
        (None, form(("content-disposition:form-data;name=a;filename*=utf-8''a", FILES[0]))),
        (None, form((field("a") + "\r\nContent-Type: image/png", FILES[0] + b"\r\n--cutlet"))),
        (None, form((field("none", '; filename=""'), b""), (field("images"), FILES[0]))),
    ],
    ids=range(5),
)
def test_forms_as_libraries_write_them(server, oracle, content_type, body):
    headers = {"Content-Type": content_type} if content_type else FORM
    [result] = answer(server, DETECT, body, headers)["results"]
    assert_boxes(result, oracle.detect(FILES[0]))


def test_every_picture_route_takes_all_three_bodies(start_server, repository, oracle, tmp_path):
    server = start_server(repository / "classifier", models.pixels(tmp_path / "pixels", side=32))
    file = picture(3, 32, 32)
    bodies = [(file,), (form((field("images"), file)), FORM), ({"images": encoded(file)},)]
    pixels = prepare(file, 32)
    for body in bodies:
        classes, vector, outputs = (
            answer(server, f"/v1/models/{call}", *body)
            for call in (
                "classifier:classify",
                "pixels:embed?normalize=false",
                "classifier:predict",
            )
        )
        if body != (file,):
            [classes], [vector] = classes["results"], vector["results"]
        assert [c["class_id"] for c in classes["classes"]] == [e[0] for e in oracle.classify(file)]
        np.testing.assert_array_equal(vector["values"], pixels.ravel() * 64 + 128)
        logits = oracle.run("classifier", pixels=pixels[None])["logits"][0]
        np.testing.assert_allclose(outputs["outputs"][0]["float_values"], logits, atol=1e-4)


def test_predict_takes_and_gives_numbers_or_base64(server, oracle):
    x = wire.rows(0, 2)
    expected = oracle.run("affine", x=x)["y"].ravel()
    tensor = {"dtype": "f32", "shape": x.shape}
    y = answer(server, PREDICT, {"inputs": [{**tensor, "float_values": x.ravel().tolist()}]})
    y = y["outputs"][0]
    np.testing.assert_allclose(y.pop("float_values"), expected, atol=1e-5)
    assert y == {"name": "y", "dtype": "F32", "shape": [2, 3]}
    body = {"inputs": [{**tensor, "data": encoded(x.tobytes())}], "outputs_as_values": False}
    data = base64.b64decode(answer(server, PREDICT, body)["outputs"][0]["data"])
    np.testing.assert_allclose(np.frombuffer(data, np.float32), expected, atol=1e-5)


def test_predict_writes_strict_json_in_few_digits(start_server, tmp_path):
    x, y = (value(name, [4]) for name in "xy")
    server = start_server(save(tmp_path / "m", [node("Neg", ["x"], ["y"])], [x], [y]))
    tensor = {"dtype": "F32", "shape": [4], "float_values": [0.1, "NaN", "Infinity", "-Infinity"]}
    [output] = answer(server, "/v1/models/m:predict", {"inputs": [tensor]})["outputs"]
    assert output["float_values"] == [-0.1, "NaN", "-Infinity", "Infinity"]


def test_predict_keeps_every_digit_of_a_large_integer(server):
    def tensor(name, dtype):
        kinds = {"u64": ("uint", 2**64 - 1), "i64": ("int", -(2**63)), "bool": ("bool", True)}
        kind, number = kinds.get(dtype, ("float" if "f" in dtype else "int", 3))
        return {
            "name": name,
            "dtype": dtype.upper(),
            "shape": [1, 2],
            f"{kind}_values": [number] * 2,
        }

    inputs = [tensor(dtype, dtype) for dtype in ECHO_TYPES]
    outputs = answer(server, "/v1/models/echo:predict", {"inputs": inputs})["outputs"]
    assert outputs == [tensor(f"{dtype}_out", dtype) for dtype in ECHO_TYPES]


ONE = form((field("images"), FILES[0]))


@pytest.mark.parametrize(
    ("path", "body", "headers", "fragment"),
    [
        (
            DETECT,
            {"images": ["http://127.0.0.1:9/a.png"]},
            {},
            "images[0]: expected standard base64",
        ),
        (DETECT, {"images": [{"url": "a"}]}, {}, "images[0]: expected a string"),
        (DETECT, {"images": [encoded(FILES[0]), "AAAA"]}, {}, "images[1]"),
        (DETECT, {"image": "AAAA"}, {}, "unexpected key 'image'; expected `images`"),
        (DETECT, {"model": "other"}, {}, "unexpected key 'model'"),
        (DETECT, b'["AAAA"]', {"Content-Type": "application/json"}, "expected an object"),
        (DETECT, FILES[0].partition(b"\0")[0], {}, "--data-binary"),
        (DETECT, form((field("images"), b"http://127.0.0.1:9/a.png")), FORM, "fetches no URL"),
        (DETECT, {"top_k": 1.5}, {}, "`top_k` must be a whole number, not '1.5'"),
        (DETECT, {"top_k": "1"}, {}, "`top_k`: expected a number"),
        (f"{DETECT}?top_k=1", {"top_k": 2}, {}, "`top_k` is given twice"),
        (f"{DETECT}?images=a", FILES[0], {}, "unexpected query parameter 'images'"),
        (DETECT, ONE, {"Content-Type": "multipart/form-data"}, "has no boundary"),
        (DETECT, ONE[:-9], FORM, "lacks its last boundary"),
        (DETECT, ONE.replace(b"\r\n", b"\n"), FORM, "do not end in CRLF"),
        (DETECT, form((field("image"), b"cat.png")), FORM, "unexpected form field 'image'"),
        (DETECT, form((field("inputs"), b"1")), FORM, "`inputs` needs a JSON body"),
        (DETECT, form(("Content-Transfer-Encoding: base64", b"")), FORM, "part 0 of the form"),
        (DETECT, form(*[("a: b", b"")] * 20000), FORM, "16384 parts"),
        (CLASSIFY, form(), FORM, "`images` is empty"),
        (PREDICT, {"inputs": [{"dtype": "FP32"}]}, {}, "set `dtype` to one of F32"),
        (PREDICT, {"inputs": [{"data": [1]}]}, {}, "inputs[0]: `data` is base64"),
    ],
    ids=lambda each: each[:30] if isinstance(each, str) else "",
)
def test_bad_bodies_are_named(server, path, body, headers, fragment):
    assert_refused(exchange(server, path, body, headers), 400, fragment)


def test_a_page_of_an_allowed_origin_uploads_a_picture(
    server, start_server, repository, oracle, tmp_path
):
    origin = f"http://{server.metrics_address}"
    ours = start_server(repository / "detector", "--allow-origin", origin)
    (tmp_path / "photo.png").write_bytes(FILES[1])
    upload = """
        const [url, done] = arguments;
        fetch(url, {method: "POST", body: new FormData(document.forms[0])})
          .then(async (reply) => done([await reply.json(), reply.headers.get("Server-Timing")]))
          .catch((error) => done([String(error), ""]));
    """
    with chromium() as page:
        page.driver.get(f"{origin}/metrics")
        page.script("document.body.innerHTML = '<form><input type=file name=photo></form>'")
        page.find("input").send_keys(str(tmp_path / "photo.png"))
        reply, timing = page.driver.execute_async_script(
            upload, f"http://{ours.http_address}{DETECT}"
        )
    assert "compute;dur=" in timing, reply
    assert_boxes(reply["results"][0], oracle.detect(FILES[1]))
