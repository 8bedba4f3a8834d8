"""What tracing every request costs, from a JPEG to YOLOX boxes."""

import io

from PIL import Image

from inferry.v1.object_detector_pb2 import DetectRequest
from tests.bench.serving.harness import BenchError, Load, port_of, race, rates, report, save
from tests.bench.serving.pictures import CLIENTS, MODEL
from tests.e2e.server_process import SHARED, ServerProcess
from tests.telemetry.collector import Collector


def measure(folder, arguments):
    # A small picture makes a request cheap, and so its trace's share large.
    file = io.BytesIO()
    Image.open(SHARED / "images/chelsea.png").save(file, "JPEG")
    request = save(DetectRequest(model=MODEL.name, images=[file.getvalue()]), folder / "request")
    with Collector() as collector:
        with (
            ServerProcess(MODEL) as plain,
            ServerProcess(MODEL, launcher=collector.launcher()) as traced,
        ):
            loads = [
                Load(port_of(server), "/inferry.v1.ObjectDetector/Detect", [request], CLIENTS)
                for server in (plain, traced)
            ]
            race(loads, 1, arguments.seconds)
            off, on = map(rates, race(loads, arguments.rounds, arguments.seconds))
            answered = traced.metric("inferry_requests_total", code="OK")
        if (received := len(collector.roots())) < answered:
            raise BenchError(f"the collector got {received} traces of {answered:.0f} requests")
    report("Without traces", off, "a second")
    report("With every request traced, and the collector on the same cores", on, "a second")
    report("The cost", 100 * (1 - on / off), "%")
