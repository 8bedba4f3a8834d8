"""The console's page in headless Chromium, against real servers."""

import io
import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from google.protobuf import json_format
from PIL import Image, ImageOps
from selenium.webdriver import Keys as Key

from inferry.v1 import object_detector_pb2, predictor_pb2
from tests.e2e import generated_models, repositories
from tests.e2e.access import Keys
from tests.e2e.browser import chromium
from tests.e2e.certificates import Authority, replace
from tests.e2e.generated_models import node, save, value
from tests.e2e.oracle import picture
from tests.e2e.server_process import ONE_THREAD, PATIENCE, ServerProcess
from tests.vision.pictures import encode
from tests.vision.turned import TURNED

TOKEN = "s3cret-t0ken"
MARKUP = "<img src=x onerror=alert(1)><b>&amp;"
ODD_MODEL = f'it\'s "$HOME" `id` \\n 100%s é🙂 #?{{a,b}}[1]\t{MARKUP}:classify'
ODD_LABELS = [f"{i} {MARKUP}" for i in range(10)]


@pytest.fixture(scope="module")
def browser():
    with chromium() as page:
        clipboard = ["clipboardReadWrite", "clipboardSanitizedWrite"]
        page.command("Browser.grantPermissions", permissions=clipboard)
        yield page


@pytest.fixture
def page(browser):
    """Fails a test whose page threw, broke its policy, left its origin or put a token in a URL."""
    browser.emulate()
    yield browser
    origin = browser.script("sessionStorage.clear(); return location.origin")
    browser.driver.get("about:blank")
    events = [
        json.loads(each["message"])["message"] for each in browser.driver.get_log("performance")
    ]
    faults = [each for each in browser.driver.get_log("browser") if each["source"] != "network"]
    assert [each for each in faults if each["level"] == "SEVERE"] == []
    sent = [each["params"] for each in events if each["method"] == "Network.requestWillBeSent"]
    urls = [each["request"]["url"] for each in sent if each["documentURL"].startswith(origin)]
    assert urls
    assert [url for url in urls if not url.startswith(f"{origin}/") or TOKEN in url] == []


@pytest.fixture(scope="module")
def odd_repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("odd")
    generated_models.detector(folder / ODD_MODEL)
    generated_models.classifier(folder / "labels", ODD_LABELS)
    relu = node("Relu", [MARKUP], ["y"], name=MARKUP)
    save(folder / "names", [relu], [value(MARKUP, ["batch", 4])], [value("y", ["batch", 4])])
    (generated_models.affine(folder / "broken") / "inferry.json").write_text(f'{{"{MARKUP}": 1}}')
    (folder / ".tokens").write_text(TOKEN)
    return folder


@pytest.fixture(scope="module")
def odd_server(odd_repository):
    """Its names need quoting, and it needs a token."""
    tokens = ["--token-file", odd_repository / ".tokens"]
    with ServerProcess("--model-repository", odd_repository, *tokens, *ONE_THREAD) as process:
        yield process


def unlock(page, server, model=None, **options):
    page.open(server, model, "Locked", **options)
    page.press(TOKEN, Key.ENTER)
    page.await_text("#connection", "Live")


def choose(page, model):
    page.script(
        "[...document.querySelectorAll('#models .name')]"
        ".find((name) => name.textContent === arguments[0]).click()",
        model,
    )
    page.wait(lambda: page.text("#name") == model and page.text("#facts, #reasons"))


def written(folder, content, name="noise.png"):
    (folder / name).write_bytes(content)
    return folder / name


def assert_results(page, expected):
    rows = page.rows("#results li")
    assert [row[0] for row in rows] == [each[1] for each in expected]
    shown = [float(row[2].rstrip("%")) for row in rows]
    assert shown == pytest.approx([100 * each[2] for each in expected], abs=0.06)


def assert_shows(page, upright):
    shown = page.script(
        "const {width, height} = photo, pen = photo.getContext('2d');"
        "return [width, height, pen.getImageData(0, 0, width, height).data.join()]"
    )
    assert tuple(shown[:2]) == upright.size
    pixels = np.array(shown[2].split(","), int).reshape(shown[1], shown[0], 4)
    np.testing.assert_allclose(pixels[..., :3], np.asarray(upright), atol=2)


def assert_boxes(page, expected, size):
    """Where the boxes lie on the screen, in pixels of a picture of that size."""
    assert expected
    drawn = page.script(
        """const photo = document.getElementById('photo').getBoundingClientRect();
        return [...document.querySelectorAll('.box')].reverse().map((box) => {
          const {left, top, right, bottom} = box.getBoundingClientRect();
          const [x, y] = [(v) => (v - photo.x) / photo.width, (v) => (v - photo.y) / photo.height];
          return [x(left), y(top), x(right), y(bottom)];
        })"""
    )
    np.testing.assert_allclose(drawn * np.tile(size, 2), [e[3] for e in expected], atol=0.1)


def test_models_with_their_inputs_and_outputs(page, server, repository):
    page.open(server)
    names = sorted(folder.name for folder in repository.iterdir())
    assert [row[:2] for row in page.rows("#models a")] == [[name, "ready"] for name in names]
    assert page.text("#name") == "affine"
    assert page.rows("#outputs div") == [["y", "f32[batch, 3]"], ["total", "f32[batch]"]]
    assert not page.texts("#try")

    choose(page, "classifier")
    assert page.rows("#inputs div") == [["pixels", "f32[batch, 3, 32, 32] NCHW"]]
    assert dict(page.rows("#facts div"))["Tasks"] == "predict, classify"
    choose(page, "centred")
    assert dict(page.rows("#facts div"))["Batches"].startswith("no: ")
    page.driver.back()
    page.await_text("#name", "classifier")
    page.open(server, "absent")
    assert (page.text("#name"), page.texts("#served")) == ("No such model", [])


def test_it_follows_versions_failures_traffic_and_a_stop(page, start_server, tmp_path):
    repositories.publish(tmp_path / "m", 1)
    server = start_server("--model-repository", tmp_path, *repositories.POLL, *ONE_THREAD)
    page.open(server)
    with repositories.connect(server) as client:

        def shows_traffic():
            client.predict("m", np.ones((1, 4), np.float32))
            figures = page.texts("#models .rate, .figure b")
            return "" not in figures and "–" not in figures and figures

        listed, *figures = page.wait(shows_traffic)
    assert listed == f"{figures[0]}/s"
    rate, latency, batch_size = map(float, figures)
    assert (rate > 0, latency > 0, batch_size) == (True, True, 1)

    (tmp_path / "m" / "2").mkdir()
    replace(tmp_path / "m" / "2" / "model.onnx", b"rubbish")
    page.await_text("#reasons", "model.onnx")
    assert page.texts("#versions li") == ["version 1 ready", "version 2 failed"]
    assert page.text("#models .state") == "ready, with a failed load"

    # The same version, from other files.
    wider = repositories.scaler(tmp_path / ".wider", 1, width=6)
    os.replace(wider / "model.onnx", tmp_path / "m" / "1" / "model.onnx")
    page.await_text("#inputs", "f32[batch, 6]")

    server.process.terminate()
    page.await_text("#connection", "Offline")


def test_rates_and_means_by_a_fake_clock(page, server):
    def totals(version, answered, failed, milliseconds, rows, batches):
        stages = {"success": {"count": answered, "ns": milliseconds * 1e6}}
        stages |= {"fail": {"count": failed}, "queue": {"ns": milliseconds * 1e6 / 4}}
        counts = {"inference_count": rows, "execution_count": batches}
        return {"name": "m", "version": version, "inference_stats": stages, **counts}

    old = totals("1", 1020, 9, 9200, 1060, 510)
    samples = [
        (0, [totals("1", 1000, 5, 9000, 1000, 500)]),
        (2, [old]),
        (4, [old, totals("2", 20, 0, 600, 20, 10)]),  # A second version counts from nothing.
        (14, [old, totals("2", 20, 0, 600, 20, 10)]),  # Idle, and past the window.
        (24, [old, totals("2", 5, 0, 10, 5, 5)]),  # Reloaded.
        (200, [old]),
    ]
    page.open(server)
    histories = page.script(
        """return import('./console/page/traffic.js').then(({Traffic}) => {
          const traffic = new Traffic();
          return arguments[0].map((sample) => (traffic.add(...sample), traffic.history('m')));
        })""",
        samples,
    )
    keys = ("rate", "failureRate", "latencyMs", "queueMs", "batchSize")
    assert [[figures[key] for key in keys] for figures in histories[-2]] == [
        [10, 2, 10, 2.5, 6],
        [10, 1, 20, 5, 4],
        [0, 0, None, None, None],
        [0.5, 0, 2, 0.5, 1],
    ]
    assert [len(history) for history in histories] == [0, 1, 2, 3, 4, 1]


def test_the_plan_and_its_times(page, server):
    page.open(server, "slow")
    page.await_text("#plan-summary", "in the order they run")
    assert "length" in page.text("#plan")
    page.find("#size").send_keys("8")
    page.time_steps()
    assert "x f32[1, 8, 1]" in page.text("#plan-summary")
    rows = page.rows("#plan tbody tr")
    assert len(rows) >= 8
    assert sum(float(row[2].rstrip("%")) for row in rows) == pytest.approx(
        100, abs=0.05 * len(rows)
    )
    page.find("#slowest").click()
    times = [float(row[1]) for row in page.rows("#plan tbody tr")]
    assert times == sorted((float(row[1]) for row in rows), reverse=True)


def test_a_picture_is_dropped_chosen_or_pasted(page, server, oracle, tmp_path):
    files = [picture(seed, 96, 64) for seed in range(3)]
    page.open(server, "detector")
    page.drop(written(tmp_path, files[0]))
    assert_results(page, oracle.detect(files[0]))
    assert_boxes(page, oracle.detect(files[0]), (96, 64))

    with page.answering():
        page.find("#file").send_keys(str(written(tmp_path, files[1], "second.png")))
    assert_results(page, oracle.detect(files[1]))
    with page.answering():
        page.find("#score").send_keys("0.5", Key.ENTER)
    assert_results(page, oracle.detect(files[1], 0.5))

    page.script(
        """const png = new Blob([new Uint8Array(arguments[0])], {type: 'image/png'});
        return navigator.clipboard.write([new ClipboardItem({'image/png': png})])""",
        list(files[2]),
    )
    with page.answering():
        page.command("Input.dispatchKeyEvent", type="keyDown", commands=["paste"])
    assert_results(page, oracle.detect(files[2], 0.5))

    with page.answering():
        choose(page, "classifier")
    assert_results(page, oracle.classify(files[2]))
    assert not page.texts(".box")

    page.drop(written(tmp_path, b"%PDF-1.7", "scan.pdf"))
    assert "convert it to JPEG" in page.text("#try-error")
    assert not page.texts("#results li, #frame")


@pytest.mark.parametrize(
    ("kind", "orientations"), [("JPEG", [6]), ("PNG", range(1, 9)), ("WEBP", [2, 8])]
)
def test_a_turned_photograph_is_upright(page, server, oracle, tmp_path, kind, orientations):
    blocks = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    page.open(server, "detector")
    page.find("#score").send_keys("0.5", Key.ENTER)
    for orientation in orientations:
        exif = Image.Exif()
        exif[0x0112] = orientation
        stored = blocks.repeat(16, 0).repeat(16, 1)
        file = encode(stored, kind, exif=exif, lossless=True, subsampling=0)
        upright = ImageOps.exif_transpose(Image.open(io.BytesIO(file)))
        page.drop(written(tmp_path, file, f"{orientation}.{kind}"))
        assert_shows(page, upright)
        assert_boxes(page, oracle.detect(encode(upright), 0.5), upright.size)


def test_so_is_one_whose_orientation_is_elsewhere(page, server, tmp_path):
    stored = np.random.default_rng(0).integers(0, 256, (4, 6, 3), np.uint8)
    stored = stored.repeat(16, 0).repeat(16, 1)
    page.open(server, "detector")
    for number, (write, _) in enumerate(TURNED.values()):
        file = write(stored)
        page.drop(written(tmp_path, file, f"picture{number}"))
        assert_shows(page, ImageOps.exif_transpose(Image.open(io.BytesIO(file))))


def test_the_token_opens_it_and_its_withdrawal_closes_it(page, start_server, repository, tmp_path):
    tokens = written(tmp_path, TOKEN.encode(), "tokens")
    server = start_server(repository / "affine", "--token-file", tokens, *ONE_THREAD)
    page.open(server, state="Locked")
    assert "affine" not in page.driver.page_source
    page.press("sécret", Key.ENTER)
    page.await_text("#gate-error", "ASCII")
    page.find("#token").clear()
    page.find("#token").send_keys("wrong", Key.ENTER)
    page.await_text("#gate-error", "does not accept")
    page.press(f" {TOKEN} ", Key.ENTER)
    page.await_text("#name", "affine")
    assert TOKEN not in page.driver.page_source
    assert page.script("return [document.cookie, localStorage.length]") == ["", 0]

    page.find("#forget").click()
    page.await_text("#connection", "Locked")
    page.press(TOKEN, Key.ENTER)
    page.await_text("#name", "affine")
    replace(tokens, b"another")
    page.await_text("#gate-error", "does not accept")
    assert "affine" not in page.driver.page_source
    assert page.script("return sessionStorage.length") == 0


def test_names_labels_and_reasons_stay_text(page, odd_server, tmp_path):
    unlock(page, odd_server, "broken")
    assert page.rows("#models a")[0][:2] == ["broken", "failed"]
    assert page.texts("#models .name") == ["broken", ODD_MODEL, "labels", "names"]
    assert MARKUP in page.text("#reasons")
    choose(page, "names")
    assert page.texts("#inputs dt") == [MARKUP]
    page.await_text("#plan", MARKUP)
    choose(page, "labels")
    page.drop(written(tmp_path, picture(0), f"{MARKUP}.png"))
    assert len({row[0] for row in page.rows("#results li")} & set(ODD_LABELS)) == 5
    assert not page.texts("#console img, #console b:not(.figure b, #slow p > b:first-child)")


# Where grpcurl is not installed, this shows what it would have been given.
GRPCURL_STAND_IN = 'grpcurl() { printf "%s\\n" "$@"; cat; }\n'


def run_call(language, call, folder, **variables):
    """The class ids that the call's answer has, and their probabilities."""
    program = sys.executable if language == "python" else "bash"
    printed = run(program, call, folder, **variables)
    ids = re.findall(r'class_?id"?[:=] ?(\d+)', printed, re.IGNORECASE)
    scores = re.findall(r'probability"?[:=] ?([\d.]+)', printed)
    return [int(each) for each in ids], [float(each) for each in scores]


def run(program, text, folder, **variables):
    environment = os.environ | {"INFERRY_TOKEN": TOKEN, "no_proxy": "*"} | variables
    return subprocess.check_output(
        [program, "-c", text], cwd=folder, env=environment, text=True, timeout=PATIENCE
    )


def assert_answer(answer, expected):
    assert expected
    assert answer[0] == [each[0] for each in expected]
    assert answer[1] == pytest.approx([each[2] for each in expected], abs=1e-4)


def copy_call(page, language):
    page.find(f"input[value={language}]").click()
    page.find("#copy").click()
    assert page.text("#copied") == "Copied"
    call = page.script("return navigator.clipboard.readText()")
    assert TOKEN not in call
    assert call.replace("\n", "").isprintable()
    return call


def languages():
    return ["curl", "python", *(["grpcurl"] if shutil.which("grpcurl") else [])]


@pytest.mark.parametrize(
    ("model", "name"),
    [(ODD_MODEL, '-it\'s "$(id)" \\ %s é🙂\n\x1b\u202e;*.png'), ("labels", "-")],
    ids=["detect", "classify"],
)
def test_the_copied_calls_work(page, odd_server, oracle, tmp_path, model, name):
    # As base64 it is past the longest argument that a program can have.
    file = picture(0, 256, 256)
    unlock(page, odd_server, model)
    if model == ODD_MODEL:
        page.find("#score").send_keys("0.53", Key.ENTER)
        expected = oracle.detect(file, 0.53)
        method = "ObjectDetector/Detect"
        message = object_detector_pb2.DetectRequest(model=model, images=[file], min_score=0.53)
    else:
        expected = oracle.classify(file)
        method = "Predictor/Classify"
        message = predictor_pb2.ClassifyRequest(model=model, images=[file])
    page.drop(written(tmp_path, file, name))
    for language in languages():
        assert_answer(run_call(language, copy_call(page, language), tmp_path), expected)

    *words, sent = run("bash", GRPCURL_STAND_IN + copy_call(page, "grpcurl"), tmp_path).split("\n")
    flags = ["-plaintext", "-emit-defaults", "-d", "@", "-H", f"Authorization: Bearer {TOKEN}"]
    assert words == [*flags, odd_server.address, f"inferry.v1.{method}"]
    assert json_format.Parse(sent, type(message)()) == message


def test_the_calls_follow_tls(page, start_server, repository, oracle, tmp_path):
    authority = Authority(tmp_path, "ca")
    tls = [*authority.server.flags(), *ONE_THREAD]
    trust = {"CURL_CA_BUNDLE": str(authority.cert), "SSL_CERT_FILE": str(authority.cert)}
    file = written(tmp_path, picture(0), "picture.jpg")
    expected = oracle.classify(file.read_bytes())
    page.open(start_server(repository / "classifier", *tls), scheme="https")
    for language in languages():
        assert_answer(run_call(language, copy_call(page, language), tmp_path, **trust), expected)

    # The browser has no certificate, so it only writes the calls from this server's reply.
    mutual = start_server(repository / "classifier", *tls, "--tls-client-ca", authority.cert)
    authority.client.install([tmp_path / "client.crt", tmp_path / "client.key"])
    reach = json.loads(Keys(authority.cert, authority.client).exchange(mutual, "/console/reach")[2])
    for language in languages():
        call = page.script(
            """const [language, ...rest] = arguments;
            return import('./console/page/calls.js').then(({CALLS}) => CALLS[language](...rest))""",
            language,
            {"model": "classifier", "task": "classify", "file": file.name},
            {"url": f"https://{mutual.http_address}/", **reach},
        )
        assert_answer(run_call(language, call, tmp_path, **trust), expected)


def test_it_works_by_keyboard(page, server):
    def tab_to(text):
        for _ in range(20):
            page.press(Key.TAB)
            focused = page.driver.switch_to.active_element
            assert focused.accessible_name
            assert focused.value_of_css_property("outline-style") == "solid"
            if focused.accessible_name.startswith(text):
                return
        pytest.fail(f"Tab does not reach {text}")

    page.open(server)
    tab_to("detector")
    page.press(Key.ENTER)
    page.wait(lambda: page.texts("#try") and page.texts("#name:focus") == ["detector"])
    tab_to("Choose a picture")
    page.script("file.onclick = (event) => { event.preventDefault(); window.isChoosing = true }")
    page.press(Key.ENTER)
    assert page.script("return window.isChoosing")
    tab_to("curl")
    page.press(Key.ARROW_RIGHT)
    assert page.text("#call").startswith("import inferry")
    tab_to("Copy")
    page.press(Key.SPACE)
    assert page.text("#copied") == "Copied"
    tab_to("Time the steps")
    page.press(Key.ENTER)
    page.await_text("#plan-summary", "one thread")
    tab_to("Steps")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_fits_a_narrow_screen_and_is_legible(page, odd_server, tmp_path, scheme):
    page.emulate(320, 640, scheme)
    unlock(page, odd_server, ODD_MODEL)
    page.drop(written(tmp_path, picture(0, 400, 100)))
    page.time_steps()
    too_wide = page.script(
        """return [...document.querySelectorAll('body *:not(#plan, #plan *, #boxes *)')]
          .filter((each) => each.getBoundingClientRect().right > 320)
          .map((each) => each.outerHTML)"""
    )
    assert too_wide == []

    def luminance(colour):
        levels = np.array(re.findall(r"\d+", colour)[:3], float) / 255
        linear = np.where(levels <= 0.04045, levels / 12.92, ((levels + 0.055) / 1.055) ** 2.4)
        return linear @ [0.2126, 0.7152, 0.0722]

    pairs = page.script(
        """const ground = (each) => getComputedStyle(each).backgroundColor.startsWith('rgba')
          ? ground(each.parentElement) : getComputedStyle(each).backgroundColor;
        return [...document.querySelectorAll('body, body *:not(#boxes *)')]
          .filter((each) => each.checkVisibility() && each.textContent)
          .map((each) => [getComputedStyle(each).color, ground(each)])"""
    )
    assert (luminance(pairs[0][1]) < 0.5) == (scheme == "dark")
    for pair in set(map(tuple, pairs)):
        darker, lighter = sorted(map(luminance, pair))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, pair  # WCAG's level AA.
