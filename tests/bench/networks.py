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

    def constant(self, value):
        name = f"weight{len(self._weights)}"
        self._weights.append(numpy_helper.from_array(np.asarray(value, np.float32), name))
        return name

    def noise(self, shape, deviation):
        return self.constant(self._random.standard_normal(shape, np.float32) * deviation)

    def apply(self, op_type, x, *operands, **attributes):
        name = f"{op_type.lower()}{len(self._nodes)}"
        self._nodes.append(helper.make_node(op_type, [x, *operands], [name], name, **attributes))
        self.channels[name] = self.channels[x]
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

    def classifier(self, x):
        """The whole model, ending in a dense layer on the pooled `x`."""
        x = self.apply("Flatten", self.apply("GlobalAveragePool", x))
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


NETWORKS = {
    "resnet-50": partial(resnet, [3, 4, 6, 3], bottleneck=True),
    "resnet-18": partial(resnet, [2, 2, 2, 2], bottleneck=False),
    "mobilenet-v2": mobilenet_v2,
}
