"""Short requests beside long ones, and long ones that their clients give up."""

import contextlib
import shutil
import threading
import time

import grpc
import numpy as np
import onnxruntime
from huggingface_hub import snapshot_download

from inferry.v1.object_detector_pb2 import DetectRequest
from scripts.demo import DETECTOR
from tests.bench.serving.harness import CORES, check_agreement, race, report
from tests.bench.serving.tensors import expected_output, minilm_file, predict
from tests.e2e import generated_models, wire
from tests.e2e.server_process import SHARED, ServerProcess, wait_until

MNIST = SHARED / "models/onnx/mnist"
YOLOX = SHARED / "models/onnx/yolox-nano"
PHOTO = SHARED / "images/coffee.png"
SHORT_PAUSE = 0.02  # Seconds between two short requests.
SHORT_DEADLINE = 0.1
CALLS_IN_A_TURN = 3  # Of each long client.


def has_models():
    if not MNIST.is_dir():
        print(f"  Skipped: needs {MNIST}")
    return MNIST.is_dir()


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def beside(long_call, clients, short_call=None):
    """The long calls' rate, and the times of the short ones. A failure's time is infinite."""
    times = []

    def repeat():
        for _ in range(CALLS_IN_A_TURN):
            long_call()

    threads = [threading.Thread(target=repeat) for _ in range(clients)]
    start = time.perf_counter()
    for thread in threads:
        thread.start()
    while short_call and all(thread.is_alive() for thread in threads):
        time.sleep(SHORT_PAUSE)
        try:
            times.append(seconds_of(short_call))
        except grpc.RpcError:
            times.append(np.inf)
    for thread in threads:
        thread.join()
    return clients * CALLS_IN_A_TURN / (time.perf_counter() - start), times


def detecting(server, model):
    request = DetectRequest(model=model, images=[PHOTO.read_bytes()])
    return lambda: wire.object_detector(server).Detect(request)


def behind_detr(folder, arguments):
    """MNIST with a deadline, while a client for each core calls DETR."""
    if not has_models():
        return
    files = ["*.json", "model.safetensors"]
    (folder / "detr").symlink_to(snapshot_download(DETECTOR, allow_patterns=files))
    [file] = MNIST.glob("*.onnx")
    name = onnxruntime.InferenceSession(file).get_inputs()[0].name
    inputs = {name: np.random.default_rng(0).random((1, 1, 28, 28), np.float32)}
    request = wire.predict_request("mnist", **inputs)
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(ServerProcess(folder / "detr", MNIST))
        check_agreement(predict(server, request), expected_output(file, inputs))
        detr = detecting(server, "detr")

        def short():
            wire.predictor(server).Predict(request, timeout=SHORT_DEADLINE)

        turns = [lambda _: beside(detr, CORES), lambda _: beside(detr, CORES, short)]
        if arguments.baseline:
            old = ServerProcess(folder / "detr", program=arguments.baseline)
            old_detr = detecting(stack.enter_context(old), "detr")
            turns.append(lambda _: beside(old_detr, CORES))
        race(turns, 1, 0)
        results = race(turns, arguments.rounds, 0)
    alone, shared, *baseline = (np.array([rate for rate, _ in own]) for own in results)
    times = np.concatenate([times for _, times in results[1]]) * 1e3
    answered = 100 * np.isfinite(times).mean()
    report(f"MNIST: answered in time, of {len(times)} calls", answered, "%")
    for percent in (50, 99, 100):
        report(f"  p{percent}", np.percentile(times, percent, method="higher"), "ms")
    report("DETR alone", alone, "a second", 2)
    report("  Beside MNIST, against that", 100 * shared / alone, "%")
    for rates in baseline:
        report("  Alone, against the baseline", 100 * alone / rates, "%")


def behind_texts(folder, arguments):
    """A small detector, while one request of 16 texts of 256 tokens runs."""
    if not has_models():
        return
    ones = np.ones((16, 256), np.int64)
    texts = wire.predict_request(
        "minilm", input_ids=2000 * ones, attention_mask=ones, token_type_ids=0 * ones
    )
    with ServerProcess(
        shutil.copy(minilm_file(arguments), folder / "minilm.onnx"), YOLOX
    ) as server:
        detect = detecting(server, YOLOX.name)
        alone = [seconds_of(detect) for _ in range(21)][1:]
        rate, times = beside(lambda: wire.predictor(server).Predict(texts), 1, detect)
    report("The detector alone", np.multiply(alone, 1e3), "ms")
    report("  Behind the texts", np.multiply(times, 1e3), "ms")
    report("The texts", 1e3 / rate, "ms")


def abandoned(folder, arguments):
    """From a cancellation until the server has counted the end of the run."""
    spin = generated_models.spin(folder / "spin")
    slow = generated_models.slow(folder / "slow")
    nms = generated_models.suppression(folder / "nms")
    requests = {
        "A Loop": wire.predict_request("spin", turns=np.array(1 << 60)),
        "Large products": wire.slow_request(100_000),
        "NonMaxSuppression": wire.predict_request("nms", **generated_models.piled_boxes()),
    }
    with ServerProcess(spin, slow, nms, "--max-loop-iterations", 1 << 60) as server:
        for name, request in requests.items():
            times = [time_to_stop(server, request) for _ in range(2 * arguments.rounds)]
            report(name, np.multiply(times, 1e3), "ms")


def time_to_stop(server, request):
    def count(series):
        return server.metric(f"inferry_{series}_duration_seconds_count", model=request.model)

    started, ended = count("queue"), count("compute")
    call = wire.predictor(server).Predict.future(request)
    wait_until(lambda: count("queue") > started)
    time.sleep(0.3)
    if not call.cancel():
        return np.nan
    return seconds_of(lambda: wait_until(lambda: count("compute") > ended))
