"""Sound requests and Triton configs, for the models of request_fuzzer.cc."""

import base64
import gzip
import json
import struct

import numpy as np
from tritonclient.grpc import service_pb2 as triton

from inferry.v1 import common_pb2, object_detector_pb2, predictor_pb2
from tests.fuzz.seeds import pictures

RAW = np.float32([1, 2]).tobytes()
DATATYPES = ["FP32", "FP16", "BF16", "FP64", "INT8", "INT32", "INT64", "UINT64", "BOOL", "BYTES"]
TEXTS = ["Ab, ça [SEP] 東 🙂", "", "a b c " * 7]
FORM = (
    b'--b\r\nContent-Disposition: form-data; name="a"; filename="a;\\"b"\r\n'
    b"Content-Type: image/png\r\nContent-Transfer-Encoding: 8bit\r\n\r\n%s\r\n"
    b"--b\r\nContent-Disposition: form-data; name=top_k\r\n\r\n2\r\n--b--\r\n"
)
CONFIG = """name: "add" platform: "onnxruntime_onnx" max_batch_size: 8  # Modèle
input [{ name: "x" data_type: TYPE_FP32 dims: [1, 2] reshape { shape: [2] } }]
output [{ name: "y_output" data_type: TYPE_FP32 dims: [2] label_filename: "labels.txt" }]
"""
ENSEMBLE = """platform: "ensemble" max_batch_size: 8
input { name: "a" data_type: TYPE_FP32 dims: 2 }
output { name: "c" data_type: TYPE_FP32 dims: [1, 2] reshape { shape: 2 } }
ensemble_scheduling { max_inflight_requests: 1
  step { model_name: "add" model_version: -1
    input_map { key: "x" value: "a" } output_map { key: "y_output" value: "b" } }
  step { model_name: "add" model_version: 1
    input_map { key: "x" value: "b" } output_map { key: "y_output" value: "c" } } }
"""
CONFIG_EXTRAS = [
    "",
    "version_policy { latest { num_versions: 2 } } instance_group [{ count: 2 kind: KIND_CPU }]",
    """dynamic_batching { preferred_batch_size: [2, 4] max_queue_delay_microseconds: 100
       priority_levels: 2 default_priority_level: 1
       default_queue_policy { default_timeout_microseconds: 5 max_queue_size: 3 } }""",
    """model_warmup [{ name: "w" batch_size: 2 count: 2
       inputs { key: "x" value { data_type: TYPE_FP32 dims: [1, 2] random_data: true } } }]""",
]


def http(path, body=b"", method="POST", **headers):
    lines = [f"{method} {path} HTTP/1.1", "Host: x"]
    lines += [f"{name.replace('_', '-')}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, f"Content-Length: {len(body)}", "", ""]).encode() + body


def infer(model, request, raw=b"", **headers):
    text = json.dumps(request).encode()
    if raw:
        headers["Inference_Header_Content_Length"] = len(text)
    return http(f"/v2/models/{model}/infer", text + raw, **headers)


def http_requests():
    x = {"name": "x", "shape": [1, 2], "datatype": "FP32"}
    for datatype in DATATYPES:
        data = {"BOOL": [True, False], "BYTES": ["é\n", "😀"]}.get(datatype, [[1, 2]])
        yield infer("add", {"id": "7", "inputs": [{**x, "datatype": datatype, "data": data}]})
    outputs = [{"name": "y_output", "parameters": {"classification": 2, "binary_data": True}}]
    binary = {"inputs": [{**x, "parameters": {"binary_data_size": len(RAW)}}], "outputs": outputs}
    yield infer("add", {**binary, "parameters": {"priority": 1, "timeout": 900000}}, RAW)
    yield infer("add/versions/1", binary, RAW, Accept_Encoding="gzip;q=0.5", grpc_timeout="9S")
    yield http("/v2/models/add/infer", RAW, Inference_Header_Content_Length=0)
    text = json.dumps({"inputs": [{**x, "data": [1.5e3, float("nan")]}]}).encode()
    yield http("/v2/models/add/infer", gzip.compress(text, mtime=0), Content_Encoding="gzip")
    chunked = b"POST /v2/models/add/infer HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
    yield chunked + b"%x\r\n%s\r\n0\r\n\r\n" % (len(text), text)
    for picture in pictures():
        yield http("/v1/models/classify:classify?top_k=2", picture)
        yield http("/v1/models/detect:detect?min_score=0.5&top_k=%31", picture)
        data_url = "data:image/png;base64," + base64.b64encode(picture).decode()
        yield http("/v1/models/detect:detect", json.dumps({"images": [data_url]}).encode())
        form = 'multipart/form-data; boundary="b"'
        yield http("/v1/models/classify:classify", FORM % picture, Content_Type=form)
        sized = struct.pack("<I", len(picture)) + picture
        parameters = {"binary_data_size": len(sized)}
        encoded = {**x, "shape": [1], "datatype": "BYTES", "parameters": parameters}
        yield infer("classify", {"inputs": [encoded]}, sized)
    for elements in ({"float_values": [1, 2]}, {"data": base64.b64encode(RAW).decode()}):
        body = {"inputs": [{"name": "x", "dtype": "F32", "shape": [1, 2], **elements}]}
        yield http("/v1/models/add:predict?outputs_as_values=0", json.dumps(body).encode())
    place = {"shared_memory_region": "r", "shared_memory_byte_size": 8, "shared_memory_offset": 0}
    yield infer("add", {"inputs": [{**x, "parameters": place}]})
    yield http("/v2/systemsharedmemory/region/r/register", b'{"key": "/a", "byte_size": 8}')
    for path in ("", "/health/ready", "/models/add", "/models/add/config", "/models/stats"):
        yield http(f"/v2{path}", method="GET")
    asks = {"Access_Control_Request_Method": "POST", "Access_Control_Request_Headers": "a, b"}
    yield http("/v2", method="OPTIONS", Origin="https://a.example:443", **asks)
    yield http("/v2", method="GET", Origin="http://[::1]:80", Sec_Fetch_Site="same-site")
    yield http("/v2/repository/index", b'{"ready": true}')
    yield http("/v2/repository/models/add/load", b'{"parameters": {"config": "{}"}}')


def grpc_calls():
    for form in ({"data": RAW}, {"float_values": [1, 2]}):
        x = common_pb2.Tensor(name="x", dtype=common_pb2.F32, shape=[1, 2], **form)
        yield "inferry.v1.Predictor/Predict", predictor_pb2.PredictRequest(model="add", inputs=[x])
    x = common_pb2.Tensor(name="x", dtype=common_pb2.I8, shape=[1, 2], int_values=[1, -2])
    request = predictor_pb2.PredictRequest(model="add", inputs=[x], outputs_as_values=True)
    yield "inferry.v1.Predictor/StreamPredict", request
    for picture in pictures():
        request = predictor_pb2.ClassifyRequest(model="classify", images=[picture] * 2, top_k=2)
        yield "inferry.v1.Predictor/Classify", request
        request = object_detector_pb2.DetectRequest(model="detect", images=[picture], min_score=0.5)
        yield "inferry.v1.ObjectDetector/Detect", request
    service = "inference.GRPCInferenceService"
    for datatype in DATATYPES:
        x = {"name": "x", "datatype": datatype, "shape": [1, 2]}
        request = triton.ModelInferRequest(model_name="add", inputs=[x], raw_input_contents=[RAW])
        request.parameters["priority"].uint64_param = 1
        request.outputs.add(name="y_output").parameters["classification"].int64_param = 2
        yield f"{service}/ModelInfer", request
    for datatype, field in [("FP32", "fp32"), ("INT8", "int"), ("UINT64", "uint64")]:
        x = {**x, "datatype": datatype, "contents": {f"{field}_contents": [1, 2]}}
        yield f"{service}/ModelStreamInfer", triton.ModelInferRequest(model_name="add", inputs=[x])
    for method in ("ModelMetadata", "ModelConfig", "ModelStatistics", "ModelReady"):
        yield f"{service}/{method}", triton.ModelReadyRequest(name="add", version="1")


def text_requests():
    tei = {"truncate": True, "truncation_direction": "Left"}
    for path, body in [
        ("/v1/models/embedder:embed", {"texts": TEXTS, "normalize": True, "dimensions": 2}),
        ("/v1/models/embedder:embed", {"texts": "a", "prompt_name": "query"}),
        ("/v1/models/reranker:rerank", {"query": "a b", "documents": TEXTS, "top_k": 2}),
        ("/v1/models/moods:classify", {"texts": TEXTS, "text_pairs": TEXTS, "top_k": 1}),
        ("/v1/models/tagger:classify", {"texts": TEXTS, "refuse_long_texts": False}),
        ("/v1/embeddings", {"model": "embedder", "input": TEXTS, "encoding_format": "base64"}),
        ("/embeddings", {"input": [[2, 5, 6, 3], [2, 3]], "dimensions": 3, "truncate": False}),
        ("/v1/rerank", {"query": "a", "documents": TEXTS, "top_n": 1, "return_documents": True}),
        ("/v2/rerank", {"model": "reranker", "query": "", "documents": [{"text": "b"}]}),
        ("/embed", {"inputs": TEXTS, "normalize": False, "prompt_name": "query", **tei}),
        ("/embed?model=embedder", {"inputs": [2, 5, 3], "dimensions": 1}),
        (
            "/similarity",
            {"inputs": {"source_sentence": "a", "sentences": TEXTS}, "parameters": tei},
        ),
        ("/rerank", {"query": "a", "texts": TEXTS, "raw_scores": True, "return_text": True}),
        ("/predict?model=moods", {"inputs": [["a"], ["b", "c"]], "parameters": {"top_k": 1}}),
        ("/predict", {"model": "tagger", "inputs": TEXTS[0], "aggregation_strategy": "first"}),
        ("/tokenize?model=embedder", {"inputs": TEXTS, "prompt_name": "query", **tei}),
        ("/tokenize?model=tagger", {"inputs": TEXTS[0], "add_special_tokens": False}),
        ("/?model=moods", {"inputs": ["a", "b"]}),
    ]:
        yield http(path, json.dumps(body, ensure_ascii=False).encode())
    for path in ("/v1/models", "/v1/models/embedder", "/info?model=moods", "/v2/models/tagger"):
        yield http(path, method="GET")
    text = {"name": "text", "datatype": "BYTES", "shape": [len(TEXTS), 1], "data": TEXTS}
    for model in ("embedder", "moods", "tagger"):
        yield infer(model, {"inputs": [text]})
    yield infer("reranker", {"inputs": [text, {**text, "name": "text_pair"}]})


def text_calls():
    pair = {"texts": TEXTS, "text_pairs": TEXTS}
    for method, fields in [
        ("Embed", {"model": "embedder", "texts": TEXTS, "prompt_name": "query", "dimensions": 2}),
        ("Embed", {"texts": TEXTS, "normalize": True, "refuse_long_texts": True}),
        ("Rerank", {"model": "reranker", "query": "a", "documents": TEXTS, "top_k": 2}),
        ("Classify", {"model": "moods", "top_k": 1, **pair}),
        ("Classify", {"model": "tagger", "texts": TEXTS}),
        ("Predict", {"model": "reranker", **pair}),
    ]:
        request = getattr(predictor_pb2, f"{method}Request")(**fields)
        for kind in ("", "Stream"):
            yield f"inferry.v1.Predictor/{kind}{method}", request
    text = {"name": "text", "datatype": "BYTES", "shape": [1, 1]}
    text["contents"] = {"bytes_contents": [b"a b"]}
    request = triton.ModelInferRequest(model_name="tagger", inputs=[text])
    yield "inference.GRPCInferenceService/ModelInfer", request


def requests():
    yield from http_requests()
    yield from text_requests()
    for method, message in [*grpc_calls(), *text_calls()]:
        yield f"/{method}\n".encode() + message.SerializeToString(deterministic=True)
    yield b"/grpc.health.v1.Health/Check\n\x0a\x01x"
    reflection = b"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo\n"
    yield reflection + b"\x22\x14inferry.v1.Predictor"
    for extra in CONFIG_EXTRAS:
        yield f"config.pbtxt\n{CONFIG}{extra}".encode()
    yield f"config.pbtxt\n{ENSEMBLE}".encode()
    config = {"max_batch_size": 4, "input": [{"name": "x", "data_type": "TYPE_FP32", "dims": [2]}]}
    yield b"config.json\n" + json.dumps(config).encode()
