"""Each method of the clients, as what to send and how to read the reply.

Nothing here touches the network. Both clients take their methods, with these signatures and
docstrings, from this file.
"""

from collections.abc import AsyncIterable, Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from google.protobuf.message import Message

from inferry import _images, _results, _tensors, _texts
from inferry._images import Image
from inferry._results import (
    Classifications,
    ClassifiedText,
    Detections,
    Embedding,
    Embeddings,
    ModelInfo,
    Outputs,
    Ranking,
)
from inferry._tensors import Array, Inputs
from inferry._texts import TextOrPair
from inferry.v1.models_pb2 import (
    DescribeModelRequest,
    ListModelsRequest,
    LoadModelRequest,
    UnloadModelRequest,
)
from inferry.v1.object_detector_pb2 import DetectRequest
from inferry.v1.predictor_pb2 import ClassifyRequest, EmbedRequest, PredictRequest, RerankRequest

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
# None is the highest version that is ready.
Version = str | int | None


@dataclass(frozen=True)
class Call(Generic[T_co]):
    rpc: str
    request: Message
    read: Callable[[Any], T_co]


@dataclass(frozen=True)
class Stream(Generic[T]):
    rpc: str
    items: Iterable[Any] | AsyncIterable[Any]
    call_for: Callable[[Any], Call[T]]


@dataclass(frozen=True)
class Each(Generic[T]):
    items: Iterable[Any] | AsyncIterable[Any]
    call_for: Callable[[Any], Call[T]]
    concurrency: int


def _version(version: Version) -> str:
    return "" if version is None else str(version)


def _each(
    images: Iterable[Image] | AsyncIterable[Image],
    call_for: Callable[[Image], Call[T]],
    concurrency: int,
    bgr: bool,
) -> Each[T]:
    _images.require_several(images)
    if not isinstance(concurrency, int) or concurrency < 1:
        raise ValueError(f"concurrency must be a whole number from 1, not {concurrency!r}")
    return Each(images, lambda x: call_for(_images.from_bgr(x) if bgr else x), concurrency)


def _only_result(call: Call[Sequence[T]]) -> Call[T]:
    return Call(call.rpc, call.request, lambda response: call.read(response)[0])


def detect(
    model: str,
    image: Image,
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    model_version: Version = None,
) -> Call[Detections]:
    """Finds the objects in a picture, best first.

    By default it gives all that reach the model's own threshold.
    """
    return _only_result(
        detect_batch(model, [image], top_k=top_k, min_score=min_score, model_version=model_version)
    )


def detect_batch(
    model: str,
    images: Iterable[Image],
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    model_version: Version = None,
) -> Call[list[Detections]]:
    """Like `detect`, for several pictures in one request, which fails or succeeds whole."""
    request = DetectRequest(
        model=model,
        model_version=_version(model_version),
        images=_images.encode_all(images),
        top_k=top_k,
        min_score=min_score,
    )
    return Call("Detect", request, _results.read_detections)


def detect_tensor(
    model: str,
    pixels: Array,
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    model_version: Version = None,
) -> Call[list[Detections]]:
    """Like `detect_batch`, for the model's image input, already resized and normalised.

    Each row is a picture, and boxes are in pixels of the tensor.
    """
    request = DetectRequest(
        model=model,
        model_version=_version(model_version),
        inputs=_tensors.to_protos(pixels),
        top_k=top_k,
        min_score=min_score,
    )
    return Call("Detect", request, _results.read_detections)


def detect_stream(
    model: str,
    images: Iterable[Image] | AsyncIterable[Image],
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    model_version: Version = None,
) -> Stream[Detections]:
    """Yields what `detect` gives for each picture, in order, or the InferryError of a bad one."""
    _images.require_several(images)
    return Stream(
        "StreamDetect",
        images,
        lambda image: detect(
            model, image, top_k=top_k, min_score=min_score, model_version=model_version
        ),
    )


def detect_each(
    model: str,
    images: Iterable[Image] | AsyncIterable[Image],
    *,
    top_k: int | None = None,
    min_score: float | None = None,
    concurrency: int = 8,
    bgr: bool = False,
    model_version: Version = None,
) -> Each[Detections]:
    """Yields each picture with what `detect` gives for it, or with the InferryError of a bad one.

    The order is kept, and at most `concurrency` pictures are held or under way. Each is a call of
    its own, with a deadline, retries and its turn among the servers. `bgr` says that arrays are in
    OpenCV's order.
    """
    return _each(
        images,
        lambda x: detect(model, x, top_k=top_k, min_score=min_score, model_version=model_version),
        concurrency,
        bgr,
    )


def classify(
    model: str, image: Image, *, top_k: int | None = None, model_version: Version = None
) -> Call[Classifications]:
    """Gives a picture's likeliest classes, best first: five by default."""
    return _only_result(classify_batch(model, [image], top_k=top_k, model_version=model_version))


def classify_batch(
    model: str, images: Iterable[Image], *, top_k: int | None = None, model_version: Version = None
) -> Call[list[Classifications]]:
    """Like `classify`, for several pictures in one request, which fails or succeeds whole."""
    request = ClassifyRequest(
        model=model,
        model_version=_version(model_version),
        images=_images.encode_all(images),
        top_k=top_k,
    )
    return Call("Classify", request, _results.read_classifications)


def classify_stream(
    model: str,
    images: Iterable[Image] | AsyncIterable[Image],
    *,
    top_k: int | None = None,
    model_version: Version = None,
) -> Stream[Classifications]:
    """Yields what `classify` gives for each picture, in order, or the InferryError of a bad one."""
    _images.require_several(images)
    return Stream(
        "StreamClassify",
        images,
        lambda image: classify(model, image, top_k=top_k, model_version=model_version),
    )


def classify_each(
    model: str,
    images: Iterable[Image] | AsyncIterable[Image],
    *,
    top_k: int | None = None,
    concurrency: int = 8,
    bgr: bool = False,
    model_version: Version = None,
) -> Each[Classifications]:
    """Like `detect_each`, with what `classify` gives."""
    return _each(
        images,
        lambda x: classify(model, x, top_k=top_k, model_version=model_version),
        concurrency,
        bgr,
    )


def classify_text(
    model: str,
    text: str,
    pair: str | None = None,
    *,
    top_k: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Call[ClassifiedText]:
    """Gives a text's likeliest classes, five by default, or its entities.

    `pair` is a second text to read with it. A text past the model's length is cut, unless
    `refuse_long_texts` makes that an error.
    """
    text = _texts.checked(text, "text")
    item = text if pair is None else (text, _texts.checked(pair, "pair"))
    return _only_result(
        classify_text_batch(
            model,
            [item],
            top_k=top_k,
            refuse_long_texts=refuse_long_texts,
            model_version=model_version,
        )
    )


def classify_text_batch(
    model: str,
    texts: Iterable[TextOrPair],
    *,
    top_k: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Call[list[ClassifiedText]]:
    """Like `classify_text`, for several texts or (text, pair) tuples in one request."""
    firsts, seconds = _texts.firsts_and_seconds(texts)
    request = ClassifyRequest(
        model=model,
        model_version=_version(model_version),
        texts=firsts,
        text_pairs=seconds,
        top_k=top_k,
        refuse_long_texts=refuse_long_texts,
    )
    return Call("Classify", request, _results.read_classified_texts)


def classify_text_stream(
    model: str,
    texts: Iterable[TextOrPair] | AsyncIterable[TextOrPair],
    *,
    top_k: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Stream[ClassifiedText]:
    """Yields what `classify_text` gives for each text or pair, or the InferryError of a bad one."""

    def call_for(item: Any) -> Call[ClassifiedText]:
        text, pair = item if _texts.is_pair(item) else (item, None)
        return classify_text(
            model,
            text,
            pair,
            top_k=top_k,
            refuse_long_texts=refuse_long_texts,
            model_version=model_version,
        )

    _texts.require_several(texts, "texts")
    return Stream("StreamClassify", texts, call_for)


def embed(
    model: str,
    text: str,
    *,
    prompt_name: str | None = None,
    normalize: bool | None = None,
    dimensions: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Call[Embedding]:
    """Gives a text's vector.

    `prompt_name` names one of the model's prompts to put before the text, `dimensions` keeps the
    first so many values, and `normalize` then scales them to length 1. By default the model decides
    each. A text past the model's length is cut, unless `refuse_long_texts` makes that an error.
    """
    return _only_result(
        embed_batch(
            model,
            [_texts.checked(text, "text")],
            prompt_name=prompt_name,
            normalize=normalize,
            dimensions=dimensions,
            refuse_long_texts=refuse_long_texts,
            model_version=model_version,
        )
    )


def embed_batch(
    model: str,
    texts: Iterable[str],
    *,
    prompt_name: str | None = None,
    normalize: bool | None = None,
    dimensions: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Call[Embeddings]:
    """Like `embed`, for several texts in one request, which fails or succeeds whole."""
    request = EmbedRequest(
        model=model,
        model_version=_version(model_version),
        texts=_texts.all_checked(texts, "texts"),
        prompt_name=prompt_name,
        dimensions=dimensions,
        refuse_long_texts=refuse_long_texts,
    )
    if normalize is not None:
        request.normalize = normalize
    return Call("Embed", request, _results.read_embeddings)


def embed_stream(
    model: str,
    texts: Iterable[str] | AsyncIterable[str],
    *,
    prompt_name: str | None = None,
    normalize: bool | None = None,
    dimensions: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Stream[Embedding]:
    """Yields what `embed` gives for each text, in order, or the InferryError of a bad one."""

    def call_for(text: str) -> Call[Embedding]:
        return embed(
            model,
            text,
            prompt_name=prompt_name,
            normalize=normalize,
            dimensions=dimensions,
            refuse_long_texts=refuse_long_texts,
            model_version=model_version,
        )

    _texts.require_several(texts, "texts")
    return Stream("StreamEmbed", texts, call_for)


def embed_image(
    model: str,
    image: Image,
    *,
    normalize: bool | None = None,
    dimensions: int | None = None,
    model_version: Version = None,
) -> Call[Embedding]:
    """Gives a picture's vector. `normalize` and `dimensions` are as in `embed`."""
    return _only_result(
        embed_image_batch(
            model, [image], normalize=normalize, dimensions=dimensions, model_version=model_version
        )
    )


def embed_image_batch(
    model: str,
    images: Iterable[Image],
    *,
    normalize: bool | None = None,
    dimensions: int | None = None,
    model_version: Version = None,
) -> Call[Embeddings]:
    """Like `embed_image`, for several pictures in one request, which fails or succeeds whole."""
    request = EmbedRequest(
        model=model,
        model_version=_version(model_version),
        images=_images.encode_all(images),
        dimensions=dimensions,
    )
    if normalize is not None:
        request.normalize = normalize
    return Call("Embed", request, _results.read_embeddings)


def rerank(
    model: str,
    query: str,
    documents: Iterable[str],
    *,
    top_k: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Call[Ranking]:
    """Orders documents by how well they answer a query, best first: all of them by default.

    A query and document that are together past the model's length are cut, unless
    `refuse_long_texts` makes that an error.
    """
    listed = _texts.all_checked(documents, "documents")
    request = RerankRequest(
        model=model,
        model_version=_version(model_version),
        query=_texts.checked(query, "query"),
        documents=listed,
        top_k=top_k,
        refuse_long_texts=refuse_long_texts,
    )
    return Call("Rerank", request, lambda response: _results.read_ranking(response, listed))


def rerank_stream(
    model: str,
    searches: Iterable[tuple[str, Iterable[str]]] | AsyncIterable[tuple[str, Iterable[str]]],
    *,
    top_k: int | None = None,
    refuse_long_texts: bool = False,
    model_version: Version = None,
) -> Stream[Ranking]:
    """Yields what `rerank` gives for each (query, documents), or the InferryError of a bad one."""

    def call_for(search: tuple[str, Iterable[str]]) -> Call[Ranking]:
        if not _texts.is_pair(search):
            raise TypeError("a search is a tuple of a query and its documents")
        return rerank(
            model,
            *search,
            top_k=top_k,
            refuse_long_texts=refuse_long_texts,
            model_version=model_version,
        )

    _texts.require_several(searches, "searches")
    return Stream("StreamRerank", searches, call_for)


def predict(model: str, inputs: Inputs, *, model_version: Version = None) -> Call[Outputs]:
    """Runs a model on arrays by input name, or on one array if it has one input."""
    request = PredictRequest(
        model=model, model_version=_version(model_version), inputs=_tensors.to_protos(inputs)
    )
    return Call("Predict", request, _results.read_outputs)


def predict_images(
    model: str,
    images: Iterable[Image],
    inputs: Inputs | None = None,
    *,
    model_version: Version = None,
) -> Call[Outputs]:
    """Runs a model on pictures, which the server prepares. Each is a row of every output.

    `inputs` are those of the model's inputs that a picture does not fill.
    """
    tensors = [] if inputs is None else _tensors.to_protos(inputs)
    request = PredictRequest(
        model=model,
        model_version=_version(model_version),
        images=_images.encode_all(images),
        inputs=tensors,
    )
    return Call("Predict", request, _results.read_outputs)


def predict_stream(
    model: str, inputs: Iterable[Inputs] | AsyncIterable[Inputs], *, model_version: Version = None
) -> Stream[Outputs]:
    """Yields what `predict` gives for each item, in order, or the InferryError of a bad one."""
    return Stream(
        "StreamPredict", inputs, lambda item: predict(model, item, model_version=model_version)
    )


def models() -> Call[list[ModelInfo]]:
    """Lists the server's models by name, with those that failed to load."""
    return Call(
        "List",
        ListModelsRequest(),
        lambda response: list(map(_results.read_model, response.models)),
    )


def describe(model: str, *, model_version: Version = None) -> Call[ModelInfo]:
    """Gives a model's inputs, outputs, tasks and labels."""
    return Call(
        "Describe",
        DescribeModelRequest(model=model, model_version=_version(model_version)),
        _results.read_model,
    )


def load(model: str) -> Call[ModelInfo]:
    """Loads a model of the server's repository, or its changed files, and describes it."""
    return Call("Load", LoadModelRequest(model=model), _results.read_model)


def unload(model: str) -> Call[None]:
    """Unloads a model. The requests that it has accepted still finish."""
    return Call("Unload", UnloadModelRequest(model=model), lambda response: None)
