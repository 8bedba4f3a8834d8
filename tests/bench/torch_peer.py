"""The checkpoints' networks in PyTorch, set up for speed, from host memory to host memory."""

import statistics
import time

import torch
from torch.nn import functional

from tests.bench.checkpoints import TOKENS

DTYPES = {"f32": torch.float32, "tf32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
BATCH_NORM_EPSILON = 1e-5
WARM_UP_RUNS = 3


def describe(device):
    if device == "cpu":
        return f"PyTorch {torch.__version__} on the CPU"
    cudnn = torch.backends.cudnn.version()
    return f"PyTorch {torch.__version__} with cuDNN {cudnn} on {torch.cuda.get_device_name(device)}"


def set_arithmetic(precision):
    """As Inferry's: TF32 only where it is asked for, and sums in f32."""
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    cudnn.benchmark = True
    matmul.allow_fp16_reduced_precision_reduction = False
    matmul.allow_bf16_reduced_precision_reduction = False
    if hasattr(cudnn, "conv"):  # From PyTorch 2.9 on.
        mode = "tf32" if precision == "tf32" else "ieee"
        cudnn.conv.fp32_precision = matmul.fp32_precision = mode
    else:
        cudnn.allow_tf32 = matmul.allow_tf32 = precision == "tf32"


def fold_batch_norms(weights):
    """Gives each convolution that a batch norm follows the weight and bias that do both."""
    folded = dict(weights)
    for key in weights:
        if key.endswith(".convolution.weight"):
            name = key.removesuffix(".convolution.weight")
            scale, shift, mean, variance = (
                folded.pop(f"{name}.normalization.{part}")
                for part in ("weight", "bias", "running_mean", "running_var")
            )
            scale = scale / (variance + BATCH_NORM_EPSILON) ** 0.5
            folded[f"{name}.weight"] = folded.pop(key) * scale[:, None, None, None]
            folded[f"{name}.bias"] = shift - mean * scale
    return folded


class Network:
    """From f32 pixels or token ids to f32 results, on its device."""

    def __init__(self, checkpoint, device, precision):
        self._config = checkpoint.config
        self._dtype = DTYPES[precision]
        self._weights = {}
        for name, array in fold_batch_norms(checkpoint.weights).items():
            layout = torch.channels_last if array.ndim == 4 else torch.contiguous_format
            tensor = torch.from_numpy(array)
            self._weights[name] = tensor.to(device, self._dtype, memory_format=layout)

    def __call__(self, x):
        if self._config["model_type"] == "bert":
            return self._bert(x.view(-1, TOKENS)).flatten(0, 1).float()
        forward = {"resnet": self._resnet, "vit": self._vit}[self._config["model_type"]]
        return forward(x.to(self._dtype, memory_format=torch.channels_last)).float()

    def _parameters(self, name):
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]

    def _conv(self, x, name, stride=1):
        weight, bias = self._parameters(name)
        return functional.conv2d(x, weight, bias, stride, padding=weight.shape[-1] // 2)

    def _linear(self, x, name):
        return functional.linear(x, *self._parameters(name))

    def _norm(self, x, name):
        epsilon = self._config["layer_norm_eps"]
        return functional.layer_norm(x, x.shape[-1:], *self._parameters(name), epsilon)

    def _resnet(self, x):
        x = self._conv(x, "resnet.embedder.embedder", stride=2).relu_()
        x = functional.max_pool2d(x, 3, stride=2, padding=1)
        for stage, depth in enumerate(self._config["depths"]):
            for block in range(depth):
                name = f"resnet.encoder.stages.{stage}.layers.{block}"
                stride = 2 if stage > 0 and block == 0 else 1
                y = self._conv(x, f"{name}.layer.0").relu_()
                y = self._conv(y, f"{name}.layer.1", stride).relu_()
                if block == 0:
                    x = self._conv(x, f"{name}.shortcut", stride)
                x = self._conv(y, f"{name}.layer.2").add_(x).relu_()
        return self._linear(x.mean((2, 3)), "classifier.1")

    def _attention(self, x, name, inner="attention"):
        heads = (self._config["num_attention_heads"], -1)
        queries, keys, values = (
            self._linear(x, f"{name}.{inner}.{part}").unflatten(2, heads).transpose(1, 2)
            for part in ("query", "key", "value")
        )
        mixed = functional.scaled_dot_product_attention(queries, keys, values)
        return self._linear(mixed.transpose(1, 2).flatten(2), f"{name}.output.dense")

    def _bert(self, ids):
        words, positions, types = (
            self._weights[f"embeddings.{name}_embeddings.weight"]
            for name in ("word", "position", "token_type")
        )
        x = functional.embedding(ids, words) + positions[:TOKENS] + types[0]
        x = self._norm(x, "embeddings.LayerNorm")
        for layer in range(self._config["num_hidden_layers"]):
            name = f"encoder.layer.{layer}"
            x = x + self._attention(x, f"{name}.attention", inner="self")
            x = self._norm(x, f"{name}.attention.output.LayerNorm")
            y = functional.gelu(self._linear(x, f"{name}.intermediate.dense"))
            x = self._norm(x + self._linear(y, f"{name}.output.dense"), f"{name}.output.LayerNorm")
        return x

    def _vit(self, x):
        weight, bias = self._parameters("vit.embeddings.patch_embeddings.projection")
        x = functional.conv2d(x, weight, bias, stride=weight.shape[-1]).flatten(2).transpose(1, 2)
        first = self._weights["vit.embeddings.cls_token"].expand(len(x), -1, -1)
        x = torch.cat([first, x], 1) + self._weights["vit.embeddings.position_embeddings"]
        depth = self._config["num_hidden_layers"]
        for layer in range(depth):
            name = f"vit.encoder.layer.{layer}"
            x = x + self._attention(self._norm(x, f"{name}.layernorm_before"), f"{name}.attention")
            if layer == depth - 1:
                x = x[:, 0]  # As in Inferry, only the class token goes on.
            y = self._linear(self._norm(x, f"{name}.layernorm_after"), f"{name}.intermediate.dense")
            x = x + self._linear(functional.gelu(y), f"{name}.output.dense")
        return self._linear(self._norm(x, "vit.layernorm"), "classifier")


def graph_runners(network, inputs, device):
    """Two ways to feed a CUDA graph from ordinary host memory: directly, and through pinned."""
    torch.cuda.set_device(device)
    on_device = inputs.to(device)
    # cuDNN's benchmark must be over before the capture, and not on the default stream.
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(WARM_UP_RUNS):
            network(on_device)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        logits = network(on_device)
    pinned = inputs.pin_memory()

    def run(staged):
        on_device.copy_(pinned.copy_(inputs) if staged else inputs, non_blocking=True)
        graph.replay()
        return logits.cpu()

    return [lambda: run(staged=False), lambda: run(staged=True)]


class Peer:
    """One network at one precision, on one input."""

    @torch.no_grad()
    def __init__(self, checkpoint, inputs, device, precision):
        set_arithmetic(precision)
        # A graph does not keep its weights alive.
        self._network = network = Network(checkpoint, device, precision)
        tensor = torch.from_numpy(inputs)
        if device == "cpu":
            self._runners = [lambda: network(tensor)]
        else:
            self._runners = graph_runners(network, tensor, device)

    def answer(self):
        return self._runners[0]().numpy()

    def milliseconds(self, seconds):
        """The median of the fastest way to run."""
        return min(median_milliseconds(run, seconds) for run in self._runners)


def median_milliseconds(run, seconds):
    run()
    times = []
    deadline = time.perf_counter() + seconds
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)
