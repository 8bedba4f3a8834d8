"""Prints as JSON what KServe's clients get from the model `affine`.

    kserve_calls.py GRPC_ADDRESS HTTP_ADDRESS ROWS_AS_JSON

Its messages have the same names as tritonclient's, so it needs a process of its own.
"""

import asyncio
import json
import sys

import numpy as np
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig


def request(x, binary):
    tensor = InferInput("x", list(x.shape), "FP32")
    tensor.set_data_from_numpy(x, binary_data=binary)
    parameters = {"binary_data_output": binary}
    return InferRequest("affine", [tensor], request_id="k", parameters=parameters)


async def ask(client, x, *url, **model):
    answers = [await client.infer(*url, request(x, binary), **model) for binary in (False, True)]
    return {
        "health": [
            await client.is_server_live(*url),
            await client.is_server_ready(*url),
            await client.is_model_ready(*url, "affine"),
            await client.is_model_ready(*url, "absent"),
        ],
        "ids": [answer.id for answer in answers],
        "outputs": [{y.name: y.as_numpy().tolist() for y in answer.outputs} for answer in answers],
    }


async def main(grpc_address, http_address, rows):
    x = np.array(json.loads(rows), np.float32)
    async with (
        InferenceGRPCClient(grpc_address) as grpc,
        InferenceRESTClient(RESTConfig(protocol="v2")) as rest,
    ):
        results = [
            await ask(grpc, x),
            await ask(rest, x, f"http://{http_address}", model_name="affine"),
        ]
    print(json.dumps(results))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
