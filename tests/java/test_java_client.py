"""The Java client against real servers. In one file, so that it is compiled once.

Expected values are from ONNX Runtime, MXNet's recorded outputs, NumPy, Pillow and OpenCV.
"""

import io
import json
import socket
import struct
import subprocess

import cv2
import grpc
import ml_dtypes
import numpy as np
import pytest
from onnx import helper
from PIL import ExifTags, Image, ImageOps

from inferry.v1.models_pb2 import ModelInfo
from tests.e2e import generated_models, wire
from tests.e2e.certificates import Authority, replace
from tests.e2e.oracle import Oracle, picture, prepare
from tests.e2e.server_process import ONE_THREAD, PATIENCE, ServerProcess, wait_until
from tests.e2e.stand_in import stand_in
from tests.e2e.test_python_client_replicas import port_of, replica, stop_soon
from tests.e2e.test_versions import two_versions
from tests.java.jvm import JavaError, Jvm, build, numpy_of, pixels_of
from tests.mxnet import networks
from tests.mxnet.checkpoints import save
from tests.mxnet.recorded import outputs_of
from tests.vision.turned import TURNED

__all__ = ["replica"]  # A fixture.

X = wire.rows(0, 3)


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    return build(tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    """The file that the JVM reads in place of asking a name server."""
    return replace(tmp_path_factory.mktemp("names") / "hosts", b"127.0.0.1 localhost\n")


@pytest.fixture(scope="module")
def jvm(java, hosts):
    uncached = ["-Dsun.net.inetaddr.ttl=0", "-Dsun.net.inetaddr.negative.ttl=0"]
    with Jvm(java, f"-Djdk.net.hosts.file={hosts}", *uncached) as machine:
        yield machine


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name in ("detector", "affine", "echo", "lookup", "tinted"):
        getattr(generated_models, name)(folder / name)
    save(folder / "ssd/net", *networks.training_ssd())
    (folder / "ssd/synset.txt").write_text("crème\n猫\n", encoding="utf-8")
    save(folder / "dense", *networks.classifier())
    return folder


@pytest.fixture(scope="module")
def oracle(models):
    return Oracle(models)


@pytest.fixture(scope="module")
def address(models):
    with ServerProcess("--model-repository", models, *ONE_THREAD) as server:
        yield server.address


@pytest.fixture
def connect(jvm):
    """connect(address, SETTING=[arguments], ...) builds a Client."""
    clients = []

    def make(address, **settings):
        builder = jvm.Client.builder(address).timeout(PATIENCE)
        for name, arguments in settings.items():
            getattr(builder, name)(*arguments)
        clients.append(builder.build())
        return clients[-1]

    yield make
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, address):
    return connect(address)


def fails(pattern):
    return pytest.raises(JavaError, match=pattern)


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def desc(jvm, name, sizes, layout):
    return jvm.DataDesc(name, jvm.shape(*sizes), jvm.DType.Float32(), layout)


def saved(folder, image, name="picture.png", **options):
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        folder / name, **options
    )
    return folder / name


def assert_found(outputs, expected):
    """`expected` has rows of a name, a probability and a box."""
    assert [found.getClassName() for found in outputs] == [row[0] for row in expected] != []
    values = [
        [o.getProbability(), o.getXMin(), o.getYMin(), o.getXMax(), o.getYMax()] for o in outputs
    ]
    assert_close(values, [row[1:] for row in expected])


def oracle_rows(oracle, file):
    size = np.tile(Image.open(io.BytesIO(file)).size, 2)
    return [[name, score, *box / size] for _, name, score, box in oracle.detect(file)]


def mxnet_rows():
    [rows] = networks.detections_of(outputs_of("training ssd"))
    return [[["crème", "猫"][int(row[0])], *row[1:]] for row in rows]


def test_one_sample_in_each_flat_form(jvm, client, oracle):
    predictor, expected = jvm.Predictor(client, "affine"), oracle.run("affine", x=X[:1])
    for form in ("float[][]", "double[][]", "List"):
        y, total = predictor.predict(X[:1], taking=form)
        assert_close(y, expected["y"][0])
        assert_close(total, expected["total"])


def test_a_batch_and_a_converted_input(jvm, client, oracle):
    y, total = map(numpy_of, jvm.Predictor(client, "affine").predictWithNDArray([jvm.array(X)]))
    assert (y.shape, y.dtype, total.shape) == ((3, 3), np.float32, (3,))
    assert_close(y, oracle.run("affine", x=X)["y"])
    lookup = jvm.Predictor(client, "lookup", [desc(jvm, "ids", (8, 2), jvm.Layout.NT())])
    [vectors] = lookup.predict([[3, 49]], taking="float[][]")
    assert_close(vectors, oracle.run("lookup", ids=np.array([[3, 49]]))["vectors"].ravel())
    with fails('"ids" is int64, which cannot hold 0.5'):
        lookup.predict([[0.5, 1]], taking="float[][]")


def test_descriptors_give_the_order_and_a_reply_may_pass_4_mib(jvm, client):
    stated = [desc(jvm, "tint", (1, 3), "NC"), desc(jvm, "pixels", (1, 3, 1100, 1100), "NCHW")]
    inputs = [jvm.array(np.float32([[1, 2, 3]])), jvm.NDArray.ones(None, [1, 3, 1100, 1100])]
    colour, red = jvm.Predictor(client, "tinted", stated).predictWithNDArray(inputs)
    assert_close(colour.toArray(), [1, 2, 3])
    assert red.shape().toVector() == [1, 1100, 1100]


def test_every_element_type_comes_back(jvm, client):
    types = map(helper.tensor_dtype_to_np_dtype, generated_models.ECHO_TYPES.values())
    inputs = [
        np.array([[-3, 2**60 + 1 if np.dtype(t).kind in "iu" else 0]]).astype(t) for t in types
    ]
    outputs = jvm.Predictor(client, "echo").predictWithNDArray([jvm.array(x) for x in inputs])
    for output, sent in zip(outputs, inputs, strict=True):
        np.testing.assert_array_equal(numpy_of(output), sent, strict=True)
        assert output.toFloat64Array() == sent.astype(np.float64).ravel().tolist()


def test_a_checkpoint_gives_mxnets_answers(jvm, client, tmp_path):
    dense = jvm.Predictor(client, "dense", [desc(jvm, "data", (2, 3, 2, 2), jvm.Layout.NCHW())])
    [expected] = outputs_of("classifier")
    assert_close(dense.predict([networks.SAMPLES[1].ravel()], taking="float[][]"), expected[1:])
    assert_close(numpy_of(dense.predictWithNDArray([jvm.array(networks.SAMPLES)])[0]), expected)
    assert jvm.Predictor(client, "ssd").getLabels() == ["crème", "猫"]

    # The server knows no size for this model, so only the descriptor can undo the enlargement.
    large = networks.picture().repeat(2, 0).repeat(3, 1)
    image = jvm.ObjectDetector.loadImageFromFile(saved(tmp_path, large))
    detector = jvm.ObjectDetector(client, "ssd", [desc(jvm, "data", (1, 3, 32, 32), "NCHW")])
    assert_found(detector.imageObjectDetect(image, 100)[0], mxnet_rows())
    assert detector.imageObjectDetect(image, 0) == [[]]
    small = jvm.ObjectDetector.reshapeImage(image, 32, 32)
    pixels = jvm.ObjectDetector.bufferedImageToPixels(small, jvm.shape(1, 3, 32, 32))
    assert_found(detector.objectDetectWithNDArray([pixels], 2)[0], mxnet_rows()[:2])


def test_detect_in_files_a_long_batch_and_arrays(jvm, client, oracle, tmp_path):
    files = [picture(seed) for seed in (1, 2, 3)]
    paths = [replace(tmp_path / f"{i}.png", file) for i, file in enumerate(files)]
    detector, images = (
        jvm.ObjectDetector(client, "detector"),
        jvm.ObjectDetector.loadInputBatch(paths),
    )
    rows = [oracle_rows(oracle, file)[:2] for file in files]
    assert_found(detector.imageObjectDetect(paths[0], 2, taking="Path")[0], rows[0])
    for found, expected in zip(
        detector.imageBatchObjectDetect(images * 12, 2), rows * 12, strict=True
    ):
        assert_found(found, expected)
    batch = jvm.array(np.stack([prepare(file, 64) for file in files]))
    for found, expected in zip(detector.objectDetectWithNDArray([batch], 2), rows, strict=True):
        assert_found(found, expected)


def test_the_examples(java, address, oracle, tmp_path):
    def lines(*arguments):
        command = [*java, "-Dfile.encoding=UTF-8", "-Dstdout.encoding=UTF-8", *arguments]
        return subprocess.check_output(command, encoding="utf-8", timeout=PATIENCE).splitlines()

    printed = lines("Detect", address, "detector", replace(tmp_path / "a.png", picture(1)))
    for line, (name, *values) in zip(printed, oracle_rows(oracle, picture(1))[:3], strict=True):
        words = line.translate(str.maketrans("", "", "[],")).split()
        assert (words[0], np.float64(words[1:])) == (name, pytest.approx(values, abs=1e-4))

    *printed, row = lines("FromMxnet", address, "ssd", saved(tmp_path, networks.picture()), "32")
    for line, (name, *values) in zip(printed, mxnet_rows()[:3], strict=True):
        assert line.split()[0] == name
        assert_close(np.float64(line.split()[1:]), values)
    assert_close(json.loads(row), outputs_of("training ssd")[0][0, 0])


def test_bad_arguments_are_named(jvm, client, tmp_path):
    affine = jvm.Predictor(client, "affine", [desc(jvm, "x", (1, 4), "NC")])
    with fails("InferryException: NOT_FOUND: .*nope"):
        jvm.Predictor(client, "nope")
    with fails('no input "data", only .*x'):
        jvm.Predictor(client, "affine", [desc(jvm, "data", (1, 4), "NC")])
    with fails(r"has the shape \(-1,4\), not \(1,5\)"):
        jvm.Predictor(client, "affine", [desc(jvm, "x", (1, 5), "NC")])
    with fails("flat array of 3 numbers.* has 4"):
        affine.predict([[1, 2, 3]], taking="float[][]")
    with fails(r"\(1,4\), not \(4,3\)"):
        affine.predictWithNDArray([jvm.array(X.T)])
    with fails("got 2 arrays"):
        affine.predict(X[:2], taking="float[][]")
    with fails("state it with a DataDesc"):
        jvm.Predictor(client, "lookup").predict([[1]], taking="float[][]")
    with fails("needs 2 letters"):
        desc(jvm, "x", (1, 4), "NCHW")
    with fails(r"absent\.jpg"):
        jvm.Image.imRead(tmp_path / "absent.jpg")
    for name, content in [
        ("text.jpg", b"words"),
        ("cut.jpg", picture(1, file_format="JPEG")[:-900]),
        ("cut.png", picture(1)[:-900]),
    ]:
        with fails(f"IllegalArgumentException: .*{name}"):
            jvm.Image.imRead(replace(tmp_path / name, content))
    for wrong in ("localhost", " , ", "http://localhost:1", "localhost:99999"):
        with fails("HOST:PORT"):
            jvm.Client(wrong, taking="String")
    affine.close()
    assert affine.predict(X[:1], taking="float[][]")
    client.close()
    with fails("closed"):
        affine.predict(X[:1], taking="float[][]")


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_photo_is_read_upright(jvm, tmp_path, orientation, suffix):
    exif = Image.Exif()
    exif.endian = "<>"[orientation % 2]
    exif[ExifTags.Base.Make], exif[ExifTags.Base.Orientation] = "camera", orientation
    path = saved(
        tmp_path, networks.picture(height=8, width=16), f"a.{suffix}", exif=exif, subsampling=0
    )
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_array_equal(numpy_of(jvm.Image.imRead(path)), expected, strict=True)
    np.testing.assert_array_equal(pixels_of(jvm.ObjectDetector.loadImageFromFile(path)), expected)


@pytest.mark.parametrize("way", [way for way in TURNED if not way.startswith("webp")])
def test_an_orientation_outside_the_exif_data(jvm, tmp_path, way):
    path = tmp_path / "picture"
    path.write_bytes(TURNED[way][0](networks.picture(height=8, width=16)))
    expected = np.asarray(ImageOps.exif_transpose(Image.open(path)))
    np.testing.assert_array_equal(numpy_of(jvm.Image.imRead(path)), expected, strict=True)


@pytest.mark.parametrize(("suffix", "prefix"), [("jpg", b""), ("png", b""), ("png", b"Exif\0\0")])
def test_an_orientation_stored_as_a_long(jvm, tmp_path, suffix, prefix):
    exif = b"Exif\0\0" + prefix + struct.pack(">2sHIHHHIII", b"MM", 42, 8, 1, 0x112, 4, 1, 6, 0)
    path = saved(tmp_path, networks.picture(height=8, width=16), f"a.{suffix}", exif=exif)
    assert numpy_of(jvm.Image.imRead(path)).shape == (16, 8, 3)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGBA", "I;16"])
def test_kinds_of_png(jvm, tmp_path, mode):
    image = Image.fromarray(networks.picture())
    if mode == "I;16":
        image = Image.fromarray(networks.picture()[:, :, 0] * np.uint16(256) + 200)
    elif (image := image.convert(mode)).has_transparency_data:
        image.putalpha(90)
    path = saved(tmp_path, image)
    decoded = jvm.Image.imDecode(np.fromfile(path, np.int8), 1, False, taking="byte[]")
    np.testing.assert_array_equal(numpy_of(decoded), cv2.imread(str(path)))


def test_grey_crops_and_images(jvm, tmp_path):
    pixels = networks.picture(height=9, width=14)
    grey = numpy_of(jvm.Image.imRead(saved(tmp_path, pixels), 0, True))
    np.testing.assert_allclose(
        grey * 1.0, cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None], atol=1
    )
    crop = jvm.Image.fixedCrop(jvm.array(pixels), 2, 1, 7, 5)
    np.testing.assert_array_equal(pixels_of(jvm.Image.toImage(crop)), pixels[1:6, 2:9])
    with fails("not inside"):
        jvm.Image.fixedCrop(crop, 1, 0, 7, 5)


@pytest.mark.parametrize("size", [(5, 7), (33, 20)])
@pytest.mark.parametrize("interp", [None, 0, 2])
def test_resizing_is_opencvs(jvm, size, interp):
    """OpenCV's weights for bytes have 11 bits, so a byte may differ by one."""
    pixels = networks.picture(height=12, width=15)
    for source, most in [(pixels, interp != 0), (pixels.astype(np.float32), 1e-3)]:
        expected = cv2.resize(source, size, interpolation=1 if interp is None else interp)
        resized = numpy_of(jvm.Image.imResize(jvm.array(source), *size, interp))
        assert resized.dtype == source.dtype
        np.testing.assert_allclose(resized * 1.0, expected, atol=most)


def test_drawing(jvm):
    image = jvm.Image.toImage(jvm.NDArray.zeros(jvm.shape(80, 80, 3), None, "UINT8"))
    jvm.Image.drawBoundingBox(image, [{"xmin": 10, "ymin": 30, "xmax": 60, "ymax": 70}], ["кот"])
    lit = pixels_of(image).any(axis=2)
    assert lit[30:70, [10, 60]].all()
    assert lit[[30, 70], 10:60].all()
    assert not lit[33:68, 13:58].any()
    assert len(np.unique(pixels_of(image)[18:28, 12:28])) > 10, "the label has letters"


def test_arrays_behave_as_numpys(jvm):
    expected = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    array = jvm.NDArray(expected.ravel(), jvm.shape(2, 3, 4), jvm.Context.cpu(), taking="float[]")
    array.at(1).slice(1, 3).multiplyInplace(-2, taking="double")
    expected[1, 1:3] *= -2
    array.at(0).slice(1, 3).addInplace(array.at(0).slice(0, 2), taking="NDArray")
    expected[0, 1:3] += expected[0, 0:2]
    for actual, wanted in [
        (array.subtract(1, taking="double").div(4, taking="double"), (expected - 1) / 4),
        (array.reshape([0, -1]), expected.reshape(2, 12)),
        (array.T(), expected.T),
        (jvm.NDArray.transpose(array, jvm.shape(1, 2, 0), None)[0], expected.transpose(1, 2, 0)),
        (jvm.NDArray.expand_dims(array, -1, None)[0], expected[..., None]),
        (array.div(5, taking="double").asType("INT32"), (expected / 5).astype(np.int32)),
        (array, expected),
    ]:
        np.testing.assert_array_equal(numpy_of(actual), wanted, strict=True)
    assert array.at(1).at(2).at(3).toScalar() == -46
    assert array.equals(array.copy())
    shape = array.shape()
    assert (shape.size(), shape.product(), shape.drop(1).toString()) == (3, 24, "(3,4)")
    assert [jvm.DataDesc.getBatchAxis(layout) for layout in ("TNC", "__undefined__")] == [1, 0]
    with fails("cannot have the shape"):
        array.reshape([5, -1])


@pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")
@pytest.mark.parametrize("half", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bit_floats_round_as_numpys(jvm, half):
    every = np.arange(1 << 16, dtype=np.uint16).view(half).astype(np.float64)
    some = np.append(np.arange(0, (1 << 16) - 1, 7), [0x7BFF, 0x7C00, 0x7F7F, 0x7F80])
    between = [every[some] * (1 - part) + every[some + 1] * part for part in (0.25, 0.5)]
    values = np.concatenate([every[some], *between, [65519, 65520, 1e-45]]).astype(np.float32)
    converted = jvm.array(values).asType(np.dtype(half).name.upper())
    np.testing.assert_array_equal(
        converted.toFloat64Array(), values.astype(half).astype(np.float64)
    )


def answerers(predictor, calls):
    return sorted(predictor.predict([[1] * 4], taking="float[][]")[0][0] for _ in range(calls))


def await_turns(predictor, *numbers):
    wait_until(lambda: answerers(predictor, 4 * len(numbers)) == sorted(4 * numbers))


def test_calls_take_turns_through_a_stop_a_kill_and_a_restart(jvm, connect, replica):
    one, two, three = (replica(n, "--exit-delay-secs", PATIENCE) for n in (1, 2, 3))
    with socket.create_server(("127.0.0.1", 0)) as silent:
        useless = f"127.0.0.1:{silent.getsockname()[1]},unknown.test:1"
        address = f"{useless},{one.address}, localhost:{port_of(two)},{three.address}"
        once = jvm.Predictor(connect(address, retries=[0]), "m")
        persistent = jvm.Predictor(connect(address), "m")
        await_turns(once, 1, 2, 3)
        stop_soon(one)
        await_turns(once, 2, 3)
        two.kill()
        await_turns(persistent, 3)
        replica(4, "--grpc-port", port_of(two))
        await_turns(persistent, 3, 4)
    assert answerers(jvm.Predictor(connect(one.address, retries=[0]), "m"), 1) == [1]


def test_the_records_of_a_name_take_turns_and_are_looked_up_again(jvm, connect, replica, hosts):
    def publish(*numbers):
        lines = ["127.0.0.1 localhost", *(f"127.0.0.{n} replicas.test" for n in numbers)]
        replace(hosts, "\n".join(lines).encode())

    port = port_of(replica(1))
    for number in (2, 3):
        replica(number, "--host", f"127.0.0.{number}", "--grpc-port", port)
    publish(1, 2)
    predictor = jvm.Predictor(connect(f"replicas.test:{port}"), "m")
    await_turns(predictor, 1, 2)
    publish(2, 3)
    await_turns(predictor, 2, 3)


@pytest.mark.parametrize(
    ("code", "hint", "settings", "calls"),
    [
        ("UNAVAILABLE", None, {"retries": [1]}, 2),
        ("UNAVAILABLE", None, {"retries": [0]}, 1),
        ("CANCELLED", None, {"retries": [1]}, 2),
        ("RESOURCE_EXHAUSTED", "1", {}, 4),
        ("RESOURCE_EXHAUSTED", "999000", {}, 1),
        ("RESOURCE_EXHAUSTED", None, {}, 1),
        ("INTERNAL", "1", {}, 1),
    ],
)
def test_what_is_retried(jvm, connect, code, hint, settings, calls):
    left = []

    def refuse(request, context):
        left.append(context.time_remaining())
        context.set_trailing_metadata([("grpc-retry-pushback-ms", hint)] if hint else [])
        context.abort(grpc.StatusCode[code], "refused")

    with stand_in("Models", "Describe", refuse) as address, fails(f"{code}: .*refused"):
        jvm.Predictor(connect(address, **settings), "m")
    assert len(left) == calls
    assert max(left) <= PATIENCE + 1


def test_servers_that_are_dead_silent_or_without_the_model(jvm, connect):
    with socket.create_server(("127.0.0.1", 0)) as silent, socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        silent_at, dead_at = (f"127.0.0.1:{s.getsockname()[1]}" for s in (silent, dead))
        with fails("DEADLINE_EXCEEDED"):
            jvm.Predictor(connect(silent_at, timeout=[0.05]), "m")
        with fails(f"UNAVAILABLE: is inferry-server running at {dead_at}"):
            jvm.Predictor(connect(dead_at, retries=[0]), "m")
    with fails(r"UNAVAILABLE: .*unknown\.test"):
        jvm.Predictor(connect("unknown.test:1", retries=[0]), "m")
    broken = ModelInfo(error="a bad file").SerializeToString()
    with (
        stand_in("Models", "Describe", lambda *_: broken) as address,
        fails("FAILED_PRECONDITION: .*a bad file"),
    ):
        jvm.Predictor(connect(address), "m")


def test_mutual_tls_and_tokens(jvm, connect, replica, tmp_path):
    ours, theirs = Authority(tmp_path, "ours"), Authority(tmp_path, "theirs")
    cert, key = pair = ours.issue("named", "DNS:localhost")
    tokens = replace(tmp_path / "tokens", b"a-long-enough-secret\n")
    flags = [*pair.flags(), "--tls-client-ca", ours.cert]
    server = replica(7, *flags, "--token-file", tokens)
    windows = replace(
        tmp_path / "ca.pem", b"\xef\xbb\xbf" + ours.cert.read_bytes().replace(b"\n", b"\r\n")
    )
    good = {
        "tls": [windows],
        "identity": ours.client,
        "token": ["\ufeff# Ours.\r\na-long-enough-secret\r\n"],
    }

    def ask(host="localhost", **changes):
        settings = {k: v for k, v in {**good, **changes}.items() if v is not None}
        client = connect(f"{host}:{port_of(server)}", retries=[0], **settings)
        return answerers(jvm.Predictor(client, "m"), 1)

    assert ask() == [7]
    for changes, said in [
        ({"token": None}, "UNAUTHENTICATED"),
        ({"token": ["wrong"]}, "UNAUTHENTICATED"),
        ({"token": ["s3cret-é"]}, "printable ASCII$"),
        ({"host": "127.0.0.1"}, "UNAVAILABLE: .*subject alternative"),
        ({"tls": [theirs.cert]}, "UNAVAILABLE: .*certification path"),
        ({"tls": []}, "UNAVAILABLE: .*certification path"),
        ({"identity": None}, "UNAVAILABLE: .*with TLS"),
        ({"identity": theirs.client}, "UNAVAILABLE: .*with TLS"),
        ({"tls": None, "identity": None}, "UNAVAILABLE: .*without TLS"),
        ({"tls": [key]}, f"{key} holds no PEM certificate"),
        ({"tls": [tmp_path / "absent.crt"]}, "absent.crt"),
        ({"identity": [cert, cert]}, "PKCS #8"),
        ({"identity": [cert, ours.client.key]}, f"is not the key of {cert}"),
    ]:
        with fails(said):
            ask(**changes)


def test_a_client_asks_for_one_version(jvm, tmp_path):
    with ServerProcess(two_versions(tmp_path / "m")) as server:
        client = jvm.Client(server.address, taking="String")
        first = jvm.Predictor(client.withModelVersion("1"), "m", taking="Client")
        [y, _] = first.predictWithNDArray([jvm.array(X)])
        np.testing.assert_array_equal(numpy_of(y), X)
        with pytest.raises(JavaError, match="version '7'"):
            jvm.Predictor(client.withModelVersion("7"), "m", taking="Client")
        client.close()
