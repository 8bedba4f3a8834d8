"""Standard classifiers with seeded weights, as PyTorch exports them once batch norms are folded."""

from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

CLASSES = 1000


class Net:
    """Collects nodes. Its methods take and return the names of tensors."""

    def __init__(self):
        self._random = np.random.default_rng(0)
        self._nodes = []
        self._weights = []
        self.channels = {"pixels": 3}

    def constant(self, value, dtype=np.float32):
        name = f"weight{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def integers(self, values):
        return self.constant(values, np.int64)

    def noise(self, shape, deviation):
        return self.constant(self._random.standard_normal(shape, np.float32) * deviation)

    def apply(self, op_type, x, *operands, **attributes):
        name = f"{op_type.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, [x, *operands], [name], name, **attributes))
        self.channels[name] = self.channels.get(x)
        return name

    def conv(self, x, channels, size, stride=1, groups=1, gain=2.0):
        """A gain of 2 keeps the variance through a ReLU."""
        depth = self.channels[x] // groups
        y = self.apply(
            "Conv",
            x,
            self.noise((channels, depth, size, size), (gain / depth / size**2) ** 0.5),
            self.noise(channels, 0.1),
            kernel_shape=[size] * 2,
            strides=[stride] * 2,
            pads=[size // 2] * 4,
            group=groups,
        )
        self.channels[y] = channels
        return y

    def relu(self, x):
        return self.apply("Relu", x)

    def relu6(self, x):
        return self.apply("Clip", x, self.constant(0), self.constant(6))

    def linear(self, x, depth, width):
        y = self.apply("MatMul", x, self.noise((depth, width), depth**-0.5))
        return self.apply("Add", y, self.noise(width, 0.1))

    def layer_norm(self, x, width):
        scale = self.constant(1 + 0.1 * self._random.standard_normal(width))
        return self.apply("LayerNormalization", x, scale, self.noise(width, 0.1), epsilon=1e-6)

    def gelu(self, x):
        erf = self.apply("Erf", self.apply("Div", x, self.constant(2**0.5)))
        y = self.apply("Mul", x, self.apply("Add", erf, self.constant(1)))
        return self.apply("Mul", y, self.constant(0.5))

    def reshape_like(self, x, leading, sizes):
        """Keeps the first `leading` sizes of `x`, which it reads when it runs."""
        bounds = self.integers([0]), self.integers([leading])
        kept = self.apply("Slice", self.apply("Shape", x), *bounds)
        return self.apply("Reshape", x, self.apply("Concat", kept, self.integers(sizes), axis=0))

    def attention(self, x, width, heads):
        def project(order):
            y = self.reshape_like(self.linear(x, width, width), 2, [heads, width // heads])
            return self.apply("Transpose", y, perm=order)

        scores = self.apply("MatMul", project([0, 2, 1, 3]), project([0, 2, 3, 1]))
        scores = self.apply("Div", scores, self.constant((width // heads) ** 0.5))
        y = self.apply("MatMul", self.apply("Softmax", scores, axis=-1), project([0, 2, 1, 3]))
        y = self.reshape_like(self.apply("Transpose", y, perm=[0, 2, 1, 3]), 2, [width])
        return self.linear(y, width, width)

    def classifier(self, x):
        """The whole model, ending in a dense layer on the pooled `x`."""
        return self.dense_head(self.apply("Flatten", self.apply("GlobalAveragePool", x)))

    def dense_head(self, x):
        weights = self.noise((CLASSES, self.channels[x]), self.channels[x] ** -0.5)
        y = self.apply("Gemm", x, weights, self.noise(CLASSES, 0.1), transB=1)
        describe = partial(helper.make_tensor_value_info, elem_type=onnx.TensorProto.FLOAT)
        graph = helper.make_graph(
            self._nodes,
            "classifier",
            [describe("pixels", shape=["batch", 3, 224, 224])],
            [describe(y, shape=["batch", CLASSES])],
            self._weights,
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def resnet(depths, bottleneck):
    net = Net()
    x = net.relu(net.conv("pixels", 64, 7, stride=2))
    x = net.apply("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, depth in enumerate(depths):
        width = 64 << stage
        for block in range(depth):
            stride = 2 if stage > 0 and block == 0 else 1
            y = net.relu(net.conv(x, width, 1)) if bottleneck else x
            y = net.relu(net.conv(y, width, 3, stride))
            channels, size = (4 * width, 1) if bottleneck else (width, 3)
            y = net.conv(y, channels, size, gain=0.25)
            if net.channels[x] != channels:
                x = net.conv(x, channels, 1, stride, gain=1)
            x = net.relu(net.apply("Add", y, x))
    return net.classifier(x)


def mobilenet_v2():
    net = Net()
    x = net.relu6(net.conv("pixels", 32, 3, stride=2))
    for expansion, channels, depth, first_stride in [
        (1, 16, 1, 1),
        (6, 24, 2, 2),
        (6, 32, 3, 2),
        (6, 64, 4, 2),
        (6, 96, 3, 1),
        (6, 160, 3, 2),
        (6, 320, 1, 1),
    ]:
        for block in range(depth):
            wide = expansion * net.channels[x]
            y = net.relu6(net.conv(x, wide, 1)) if expansion > 1 else x
            y = net.relu6(net.conv(y, wide, 3, first_stride if block == 0 else 1, groups=wide))
            y = net.conv(y, channels, 1, gain=1)
            x = y if block == 0 else net.apply("Add", x, y)
    return net.classifier(net.relu6(net.conv(x, 1280, 1)))


def vit(depth=12, width=768, heads=12, patch=16):
    net = Net()
    filters = net.noise((width, 3, patch, patch), (3 * patch**2) ** -0.5)
    window = {"kernel_shape": [patch] * 2, "strides": [patch] * 2}
    x = net.apply("Conv", "pixels", filters, net.noise(width, 0.1), **window)
    x = net.apply("Transpose", net.reshape_like(x, 2, [-1]), perm=[0, 2, 1])
    batch = net.apply("Slice", net.apply("Shape", "pixels"), net.integers([0]), net.integers([1]))
    rows = net.apply("Concat", batch, net.integers([1, 1]), axis=0)
    x = net.apply("Concat", net.apply("Expand", net.noise((1, 1, width), 1), rows), x, axis=1)
    x = net.apply("Add", x, net.noise((1, (224 // patch) ** 2 + 1, width), 0.1))
    for _ in range(depth):
        x = net.apply("Add", net.attention(net.layer_norm(x, width), width, heads), x)
        y = net.gelu(net.linear(net.layer_norm(x, width), width, 4 * width))
        x = net.apply("Add", net.linear(y, 4 * width, width), x)
    x = net.apply("Gather", net.layer_norm(x, width), net.integers(0), axis=1)
    net.channels[x] = width
    return net.dense_head(x)


NETWORKS = {
    "resnet-18": partial(resnet, [2, 2, 2, 2], bottleneck=False),
    "resnet-50": partial(resnet, [3, 4, 6, 3], bottleneck=True),
    "mobilenet-v2": mobilenet_v2,
    "vit-b-16": vit,
}
