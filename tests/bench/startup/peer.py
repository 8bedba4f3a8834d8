"""Prints the seconds in which a peer loads a model and answers. Python's own start is left out."""

import sys
import time

import numpy as np


def main(peer, model, inputs, answer, threads, cache):
    feed = dict(np.load(inputs))
    if peer == "onnxruntime":
        import onnxruntime

        start = time.perf_counter()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = int(threads)
        output = onnxruntime.InferenceSession(model, options).run(None, feed)[0]
    else:
        # Its converter, which is not needed, reports usage when it is imported.
        sys.modules["openvino.tools.ovc"] = None
        import openvino

        start = time.perf_counter()
        settings = {"CACHE_DIR": cache, "INFERENCE_PRECISION_HINT": "f32"}
        settings["INFERENCE_NUM_THREADS"] = int(threads)
        output = openvino.Core().compile_model(model, "CPU", settings)(feed)[0]
    print(time.perf_counter() - start)
    np.save(answer, output)


if __name__ == "__main__":
    main(*sys.argv[1:])
