"""A ReLU behind Triton's front end. Runs in the peer's own environment.

    trivial_peer.py FOLDER

Describes its ports and models on one line of JSON, and serves on loopback until standard input
closes.
"""

import json
import sys
from pathlib import Path

import numpy as np
from peer import free_port, prepare_process
from pytriton.decorators import batch
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig, TritonSecurityConfig

# The largest batch, and how many microseconds a request may wait for others.
SETTINGS = [(1, 0), (64, 0), (16, 2000)]


@batch
def relu(x):
    return {"y": np.maximum(x, 0)}


def main(folder):
    description = prepare_process()
    ports = {"grpc": free_port(), "http": free_port()}
    config = TritonConfig(
        grpc_address="127.0.0.1",
        grpc_port=ports["grpc"],
        http_address="127.0.0.1",
        http_port=ports["http"],
        allow_metrics=False,
        allow_sagemaker=False,
        allow_vertex_ai=False,
    )
    x, y = ([Tensor(name=name, dtype=np.float32, shape=(16,))] for name in "xy")
    models = [f"batch-{rows}-delay-{delay}" for rows, delay in SETTINGS]
    # PyTriton would also ask a token for the statistics, which perf_analyzer reads.
    security = TritonSecurityConfig(
        restricted_endpoints=["shared-memory", "model-repository", "trace", "logging"]
    )
    with Triton(
        config=config, workspace=Path(folder) / "triton", security_config=security
    ) as triton:
        for name, (rows, delay) in zip(models, SETTINGS, strict=True):
            batcher = DynamicBatcher(max_queue_delay_microseconds=delay)
            triton.bind(name, relu, x, y, config=ModelConfig(max_batch_size=rows, batcher=batcher))
        print(json.dumps({"ports": ports, "models": models}), file=description, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
