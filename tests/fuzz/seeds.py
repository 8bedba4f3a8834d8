"""Sound inputs for the fuzzers to start from. Each function yields one corpus."""

import copy
import gzip
import io
import json
import struct
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper
from PIL import Image

from tests.hub import cases as hub_cases
from tests.mxnet import detection_cases, networks, operator_cases
from tests.mxnet.checkpoints import params_bytes
from tests.parity import classical, test_runtime_tools, test_small_integers
from tests.parity.graphs import make_model
from tests.parity.node_cases import as_array, node_cases
from tests.vision.pictures import encode, noise
from tests.vision.turned import TURNED

MAX_ONNX_BYTES = 4096


def bundle(files):
    """As support/folder.h reads it. A file is bytes, text or a JSON value."""

    def encoded(content):
        if isinstance(content, bytes):
            return content
        return (content if isinstance(content, str) else json.dumps(content)).encode()

    return b"".join(f"\n==== {name}\n".encode() + encoded(file) for name, file in files.items())


def onnx_files():
    """ONNX's node tests, with every operand but the first as a constant; then other kinds."""
    for name, case in node_cases().items():
        if "expanded" in name:
            continue
        model = copy.deepcopy(case.model)
        graph = model.graph
        if not all(port.type.HasField("tensor_type") for port in graph.input):
            continue
        for i, port in list(enumerate(graph.input))[:0:-1]:
            tensor = numpy_helper.from_array(as_array(case.data_sets[0][0][i]))
            if tensor.data_type == TensorProto.INT64 or tensor.ByteSize() < 300:
                tensor.name = port.name
                graph.initializer.append(tensor)
                del graph.input[i]
        for port in graph.output:
            port.ClearField("type")
        if model.ByteSize() <= MAX_ONNX_BYTES:
            yield model.SerializeToString()
    for model in [*classical.small_models(), *test_runtime_tools.small_models()]:
        yield model.SerializeToString()
    for name in test_small_integers.RANGES:
        yield test_small_integers.dense(name, 7, 3, 4).SerializeToString()


def checkpoint(symbol, params, inputs=None, generation="v2"):
    files = {"m-symbol.json": symbol, "m-0000.params": params_bytes(params, generation)}
    if inputs:
        described = [
            {"name": name, "dtype": array.dtype.name, "shape": array.shape}
            for name, array in inputs.items()
        ]
        files["inferry.json"] = {"inputs": described}
    return files


def archive(files):
    """Uncompressed, so that a change reaches what is inside."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, content in files.items():
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return packed.getvalue().rstrip(b"\0") + bytes(1536)


def mxnet_folders():
    for family in [*operator_cases.FAMILIES.values(), operator_cases.RANDOM_CASES]:
        for case in family:
            nodes = case.nodes("n")
            arrays = list(enumerate(zip(case.inputs, case.arrays(), strict=True)))
            params = {f"arg:n_{i}": a for i, (spec, a) in arrays if spec.role == "arg"}
            inputs = {f"n_{i}": a for i, (spec, a) in arrays if spec.role == "data"}
            if not inputs:
                nodes.insert(len(nodes) - 1, {"op": "null", "name": "spare", "inputs": []})
            symbol = operator_cases.symbol(nodes, [[len(nodes) - 1, 0, 0]])
            yield bundle(checkpoint(symbol, params, inputs))
    for name in detection_cases.CASES:
        symbol, inputs = detection_cases.case(name)
        yield bundle(checkpoint(symbol, {}, inputs))
    for network in (networks.training_ssd, networks.gluon_detector, networks.oldest_symbol):
        yield bundle(checkpoint(*network()))
    described = {"data_name": "data", "data_shape": [1, 12]}
    for generation, name, content in [
        ("legacy", "synset.txt", b"n01 ant\nn02 bee\nn03 cow\n"),
        ("v1", "signature.json", {"inputs": [described]}),
        ("v2", "model-shapes.json", [{"name": "data", "shape": [1, 12]}]),
        ("v3", "hyperparams.json", {"image_shape": "3,2,2", "num_classes": "3"}),
    ]:
        files = {**checkpoint(*networks.classifier(), None, generation), name: content}
        yield bundle(files)
        yield bundle({"model.tar.gz": archive(files)})
    yield bundle({"model.tar.gz": gzip.compress(archive(files), mtime=0)})


def pictures():
    exif = Image.Exif()
    exif[0x0112] = 6
    for kind in ("PNG", "JPEG", "WEBP", "BMP", "GIF", "TIFF"):
        yield encode(noise(7, 5), kind, exif=exif)
    for write, _ in TURNED.values():
        yield write(noise(7, 5))


def checkpoint_folders():
    shapes = json.loads(
        gzip.decompress((hub_cases.EXPECTED / "weight_shapes.json.gz").read_bytes())
    )
    for name in ("resnet_basic", "vit_oblong", "detr_own_backbone"):
        with tempfile.TemporaryDirectory() as folder:
            hub_cases.write_checkpoint(Path(folder), hub_cases.CHECKPOINTS[name], shapes[name])
            yield bundle({file.name: file.read_bytes() for file in sorted(Path(folder).iterdir())})


def head(*shapes, **metadata):
    """An ONNX file that takes a picture and gives outputs of these shapes."""
    names = "abc"[: len(shapes)]
    model = make_model(
        f"(float[1, 3, h, w] x) => ({', '.join(f'float[] {name}' for name in names)})"
        f"{{ m = ReduceMean<keepdims = 0>(x) {' '.join(f'{n} = Add(m, w{n})' for n in names)} }}",
        **{f"w{name}": shape for name, shape in zip(names, shapes, strict=True)},
    )
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def configured_folders():
    image = {"channels": "rgb", "width": 8, "height": 8, "mean": [1, 2, 3], "std": [4, 5, 6]}
    resizes = [
        {**image, "resize": "stretch", "filter": "bicubic"},
        {**image, "resize": "letterbox", "pad": 114, "jpeg_downscale": True},
        {**image, "resize": "center_crop", "short_side": 10, "filter": "lanczos"},
        {"channels": "bgr", "resize": "short_side", "short_side": 6, "max_long_side": 9},
    ]
    heads = [
        ({"classifier": {"activation": "softmax"}}, [(1, 3)]),
        ({"detector": {"head": "ssd", "min_score": 0.1}}, [(1, 4, 6)]),
        ({"detector": {"head": "scores_boxes", "nms_iou": 0.5}}, [(1, 5, 3), (1, 5, 4)]),
        ({"detector": {"head": "yolov5"}}, [(1, 9, 8)]),
        ({"detector": {"head": "yolov8"}}, [(1, 7, 9)]),
        ({"detector": {"head": "yolox", "strides": [4, 8]}}, [(1, 5, 8)]),
        ({"detector": {"head": "rt_detr"}}, [(1, 5, 3), (1, 5, 4)]),
    ]
    shown = list(pictures())
    for i, (task, shapes) in enumerate(heads):
        for j, resize in enumerate(resizes):
            yield bundle(
                {
                    "inferry.json": {"image": resize, "labels": "labels.txt", **task},
                    "labels.txt": "ant\r\nabeille à miel\r\n牛\r\n",
                    "picture": shown[(i + j) % len(shown)],
                    "model.onnx": head(*shapes),
                }
            )
    for processor in hub_cases.PROCESSORS.values():
        files = {"config.json": hub_cases.RESNET, "preprocessor_config.json": processor}
        yield bundle({**files, "picture": shown[0], "model.onnx": head((1, 4))})
    names = "{0: 'ant', 1: \"b\\xe9e\", 2: 'cow'}"
    metadata = {"stride": "8", "task": "detect", "imgsz": "[8, 8]", "names": names}
    yield bundle({"picture": shown[0], "model.onnx": head((1, 7, 9), **metadata)})


def tensors():
    for dtype in ("<f4", ">i8", "?", "<f2"):
        for order in "CF":
            file = io.BytesIO()
            np.save(file, np.ones((2, 3, 1), dtype, order))
            yield bundle({"tensor.npy": file.getvalue()})


def config_folders():
    yield from checkpoint_folders()
    yield from configured_folders()
    yield from tensors()


def cache_entries():
    """As entry_fuzzer.cc reads them. The notes are CBOR."""
    for sizes in ([], [64], [64, 128]):
        table = b"".join(struct.pack("<16xQ16x", size) for size in sizes)
        for notes in (b"\xa0", b"\xa1\x68row time\x631 2"):
            yield bytes(sum(sizes)) + table + notes + struct.pack("<QQ", len(sizes), len(notes))
