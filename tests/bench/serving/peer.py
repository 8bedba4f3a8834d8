"""YOLOX behind Triton's front end, over ONNX Runtime. Runs in the peer's own environment.

    peer.py MODEL.onnx PICTURE.jpg FOLDER

Writes a request to FOLDER for each setting and decoder, describes them on one line of JSON, and
serves on loopback until standard input closes.
"""

import io
import json
import os
import socket
import sys
import sysconfig
import timeit
import warnings
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
from PIL import ExifTags, Image, ImageOps
from pytriton.model_config import DynamicBatcher, ModelConfig, Tensor
from pytriton.triton import Triton, TritonConfig
from tritonclient import utils
from tritonclient.grpc import InferenceServerClient, InferInput, service_pb2

SIDE, PAD, MIN_SCORE, NMS_IOU = 416, 114, 0.3, 0.45
CORES = len(os.sched_getaffinity(0))
# Instances of the model, threads for each, and the largest batch.
SETTINGS = [(CORES, 1, 1), (2 * CORES, 1, 1), (CORES, 1, 4), (2, CORES, 1)]
CELLS = np.array(
    [(x, y, s) for s in (8, 16, 32) for y in range(0, SIDE, s) for x in range(0, SIDE, s)],
    np.float32,
)


def fitted(size):
    scale = SIDE / max(size)
    return scale, (int(size[0] * scale), int(size[1] * scale))


def with_pillow(encoded, downscale):
    """BGR pixels that fit the input, and their scale."""
    picture = Image.open(io.BytesIO(encoded))
    scale, size = fitted(picture.size)
    if downscale:
        picture.draft("RGB", size)
    elif picture.getexif().get(ExifTags.Base.Orientation, 1) >= 5:
        # It is quicker to turn the small picture. This order of the axes gives the same pixels.
        picture = picture.resize((picture.width, size[1]), Image.BILINEAR)
    picture = ImageOps.exif_transpose(picture.resize(size, Image.BILINEAR))
    return np.asarray(picture.convert("RGB"))[..., ::-1], scale


def with_opencv(encoded, downscale):
    scale, size = fitted(Image.open(io.BytesIO(encoded)).size)
    divisor = max(d for d in (1, 2, 4, 8) if d == 1 or (downscale and d * scale <= 1))
    flag = getattr(cv2, f"IMREAD_REDUCED_COLOR_{divisor}") if divisor > 1 else cv2.IMREAD_COLOR
    pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flag)
    size = sorted(size, reverse=pixels.shape[1] > pixels.shape[0])  # It was turned upright.
    return cv2.resize(pixels, size, interpolation=cv2.INTER_LINEAR), scale


DECODERS = {
    f"{name}, {work}": partial(decode, downscale=work == "downscaling")
    for name, decode in [("Pillow", with_pillow), ("OpenCV", with_opencv)]
    for work in ("full decode", "downscaling")
}


def detect(session, encoded, decode):
    """Rows of class, score and corners, best first."""
    pixels, scale = decode(encoded)
    batch = np.full((1, 3, SIDE, SIDE), PAD, np.float32)
    batch[0, :, : pixels.shape[0], : pixels.shape[1]] = pixels.transpose(2, 0, 1)
    rows = session.run(None, {session.get_inputs()[0].name: batch})[0][0]
    likely = rows[:, 4] >= MIN_SCORE
    rows, cells = rows[likely], CELLS[likely]
    classes, scores = rows[:, 5:].argmax(1), rows[:, 4] * rows[:, 5:].max(1)
    sizes = np.exp(rows[:, 2:4]) * cells[:, 2:] / scale
    corners = (cells[:, :2] + rows[:, :2] * cells[:, 2:]) / scale - sizes / 2
    boxes = np.hstack([corners, sizes])
    kept = list(cv2.dnn.NMSBoxesBatched(boxes, scores, classes, MIN_SCORE, NMS_IOU))
    return np.column_stack([classes, scores, corners, corners + sizes])[kept].astype(np.float32)


def instance(path, threads):
    """The file fixes its batch at 1, so a batch saves only Triton's hops to Python."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Spinning threads would take cores from the other instances' decoding.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def answer(request):
        decode = DECODERS[request["decoder"].item().decode()]
        return {"boxes": detect(session, request["picture"].tobytes(), decode)[None]}

    return lambda requests: [answer(request) for request in requests]


@cache
def bind(triton, path, threads, batch, index):
    """Each instance is a model of its own, with its own clients.

    PyTriton gives a model's second instance 1 s to find the first, which a slow machine can miss.
    """
    name = f"t{threads}-b{batch}-{index}"
    triton.bind(
        name,
        instance(path, threads),
        [
            Tensor(name="picture", dtype=np.uint8, shape=(-1,)),
            Tensor(name="decoder", dtype=bytes, shape=(1,)),
        ],
        [Tensor(name="boxes", dtype=np.float32, shape=(-1, 6))],
        config=ModelConfig(max_batch_size=batch, batcher=DynamicBatcher()),
    )
    return name


def prepare_request(client, model, encoded, decoder, folder):
    """Writes the request to a file, and asks the server for its answer."""
    picture, choice = np.frombuffer(encoded, np.uint8)[None], np.array([[decoder.encode()]], object)
    inputs = [InferInput("picture", picture.shape, "UINT8"), InferInput("decoder", (1, 1), "BYTES")]
    request = service_pb2.ModelInferRequest(
        model_name=model, raw_input_contents=[encoded, utils.serialize_byte_tensor(choice).item()]
    )
    for tensor, array in zip(inputs, (picture, choice), strict=True):
        tensor.set_data_from_numpy(array)
        request.inputs.add(name=tensor.name(), datatype=tensor.datatype(), shape=tensor.shape())
    file = Path(folder) / f"{model}, {decoder}"
    file.write_bytes(request.SerializeToString())
    return {"file": str(file), "boxes": client.infer(model, inputs).as_numpy("boxes")[0].tolist()}


def faster_decoder(encoded, work):
    return min(
        (name for name in DECODERS if name.endswith(work)),
        key=lambda name: min(timeit.repeat(partial(DECODERS[name], encoded), number=1, repeat=9)),
    )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def prepare_process():
    """Returns what was standard output."""
    # Triton logs its progress to standard output, and its errors to standard error.
    description = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    warnings.filterwarnings("ignore", "tritonclient.grpc doesn't support timeout")
    # Triton embeds Python, and must not find the library of another installation.
    os.environ["LD_LIBRARY_PATH"] = sysconfig.get_config_var("LIBDIR")
    return description


def main(path, picture, folder):
    description = prepare_process()
    cv2.setNumThreads(1)
    encoded = Path(picture).read_bytes()
    decoders = [name for name in DECODERS if name.endswith("full decode")]
    decoders.append(faster_decoder(encoded, "downscaling"))
    port = free_port()
    config = TritonConfig(
        grpc_address="127.0.0.1",
        grpc_port=port,
        allow_http=False,
        allow_metrics=False,
        allow_sagemaker=False,
        allow_vertex_ai=False,
    )
    with Triton(config=config, workspace=Path(folder) / "triton") as triton:
        trials = []
        with InferenceServerClient(f"127.0.0.1:{port}") as client:
            for instances, threads, batch in SETTINGS:
                models = [bind(triton, path, threads, batch, index) for index in range(instances)]
                trials += [
                    {
                        "decoder": decoder,
                        "setting": f"{instances} x {threads} threads, batch {batch}",
                        "requests": [
                            prepare_request(client, model, encoded, decoder, folder)
                            for model in models
                        ],
                    }
                    for decoder in decoders
                ]
        print(json.dumps({"port": port, "trials": trials}), file=description, flush=True)
        sys.stdin.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
