"""Runs model.onnx in the working folder on another runtime, for contestants.py.

    python -m tests.bench.peer NAME

Each runtime is a function of (streams, width, inputs) that gives, for each stream, a function
which makes one run and returns its outputs. Each imports its own package, so none is required.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np

MODEL = "model.onnx"


@cache
def ports():
    """The names of the model's "inputs" and "outputs"."""
    return json.loads(Path("ports.json").read_text())


@cache
def onnxruntime_session(width):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = width
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(MODEL, options, ["CPUExecutionProvider"])


def onnxruntime(streams, width, inputs):
    return [partial(onnxruntime_session(width).run, None, inputs)] * streams


def openvino(streams, width, inputs):
    # Its converter, which is not needed, reports usage when it is imported.
    sys.modules["openvino.tools.ovc"] = None
    import openvino

    core = openvino.Core()
    # NNCF writes OpenVINO's own format.
    model = core.read_model("model.xml" if Path("model.xml").exists() else MODEL)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    settings = {
        "INFERENCE_PRECISION_HINT": "f32",
        "PERFORMANCE_HINT": "LATENCY" if streams == 1 else "THROUGHPUT",
        "NUM_STREAMS": str(streams),
        "INFERENCE_NUM_THREADS": streams * width,
        # The others use every core in the affinity mask, so it may too.
        "ENABLE_HYPER_THREADING": True,
    }
    compiled = core.compile_model(model, "CPU", settings)

    def run(request):
        return request.infer(inputs, share_inputs=True, share_outputs=True).to_tuple()

    return [partial(run, compiled.create_infer_request()) for _ in range(streams)]


def mnn(streams, width, inputs):
    import MNN

    if not Path("model.mnn").exists():
        # The converter itself, because the `mnnconvert` command also reports usage.
        import _tools

        # Its default, an approximate GELU, is off by 2e-3 on MiniLM.
        options = ["--framework=ONNX", "--useGeluApproximation=0", "--MNNModel=model.mnn"]
        _tools.mnnconvert(["mnnconvert", f"--modelFile={MODEL}", *options])
    expr = MNN.expr
    settings = {"backend": 0, "numThread": width, "precision": "high", "memory": "high"}
    runtime = MNN.nn.create_runtime_manager((settings,))
    module = MNN.nn.load_module_from_file(
        "model.mnn", list(inputs), ports()["outputs"], runtime_manager=runtime, shape_mutable=False
    )
    # It has no 64-bit integers.
    tensors = [
        expr.const(array, list(array.shape), expr.NCHW, expr.float)
        if array.dtype.kind == "f"
        else expr.const(array.astype(np.int32), list(array.shape), expr.NCHW, expr.int)
        for array in inputs.values()
    ]

    def run(_keep_alive=runtime):
        outputs = [expr.convert(output, expr.NCHW) for output in module.forward(tensors)]
        return [np.array(output.read()) for output in outputs]

    return [run]


def ncnn(streams, width, inputs):
    import ncnn

    if not Path("model.ncnn.param").exists():
        # The converter's program, because its Python wrapper needs PyTorch.
        pnnx = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")
        shapes = [
            f"{list(array.shape)}{array.dtype.kind}{8 * array.itemsize}".replace(" ", "")
            for array in inputs.values()
        ]
        subprocess.run([pnnx, MODEL, f"inputshape={','.join(shapes)}", "fp16=0"], check=True)
    net = ncnn.Net()
    net.opt.num_threads = width
    for option in ["fp16_packed", "fp16_storage", "fp16_arithmetic", "bf16_storage"]:
        setattr(net.opt, f"use_{option}", False)
    net.opt.use_vulkan_compute = False
    if net.load_param("model.ncnn.param") or net.load_model("model.ncnn.bin"):
        raise RuntimeError("cannot load the converted model")
    # It has neither a batch axis nor 64-bit integers.
    rows = [a[0] if a.dtype.kind == "f" else a[0].astype(np.int32) for a in inputs.values()]
    tensors = [ncnn.Mat(row).clone() for row in rows]

    def run():
        with net.create_extractor() as extractor:
            for index, tensor in enumerate(tensors):
                extractor.input(f"in{index}", tensor)
            results = [extractor.extract(f"out{i}") for i in range(len(ports()["outputs"]))]
            if any(status for status, _ in results):
                raise RuntimeError("the converted model does not run")
            return [np.array(output)[None] for _, output in results]

    return [run]


RUNTIMES = {runtime.__name__: runtime for runtime in [onnxruntime, openvino, mnn, ncnn]}


def time_stream(run, turn):
    """The median seconds of a run, and runs a second, as runner.cc measures them."""
    times = []
    total = 0
    while total < turn:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
        total += times[-1]
    times = times[1:] or times
    return statistics.median(times), len(times) / sum(times)


def await_quiet():
    """Waits, for a second at most, until threads that spin after a run have gone to sleep."""
    pause = 0.01
    for _ in range(100):
        used = time.process_time()
        time.sleep(pause)
        if time.process_time() - used < pause / 10:
            return


def serve(runtime, answers):
    def read(rows):
        return {name: np.load(f"input{i}x{rows}.npy") for i, name in enumerate(ports()["inputs"])}

    @cache
    def load(streams, width, rows):
        inputs = read(rows)
        return inputs, runtime(streams, width, inputs)

    for line in sys.stdin:
        command, *words = line.split()
        inputs, runs = load(*map(int, words[:3]))
        if command == "check":
            # The files may have changed. This reaches the runtimes that do not copy their inputs.
            for name, array in read(words[2]).items():
                inputs[name][...] = array
            *_, outputs = (run() for run in runs)
            for index, output in enumerate(outputs):
                np.save(f"output{index}.npy", output)
            answer = [len(outputs)]
        else:
            measure = partial(time_stream, turn=float(words[3]))
            # The first stream stays on this thread, to which some runtimes tie their own.
            with ThreadPoolExecutor(len(runs)) as pool:
                others = pool.map(measure, runs[1:])
                median, rate = measure(runs[0])
            answer = [median, rate + sum(other for _, other in others)]
        await_quiet()
        print(*answer, file=answers, flush=True)


if __name__ == "__main__":
    # What a library prints must not pass for an answer.
    with os.fdopen(os.dup(1), "w") as answers:
        os.dup2(2, 1)
        serve(RUNTIMES[sys.argv[1]], answers)
