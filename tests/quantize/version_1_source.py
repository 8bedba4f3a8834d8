"""The ONNX model that version_1/ was quantized from. It has one layer, and many other operations.

Neither may change: the folder stands for what users have saved.
"""

import numpy as np

from tests.parity.graphs import make_model

TEXT = """(float[N, 4, H, W] x, float[1, 6, 4] boxes, int64 count) => (
    float[N, 6, A, B] layer, float[N, 4, C, D] resized, float[N, 4, E, F] pooled,
    float[N, 4, 3, 3] sampled, float[6, 4, 2, 2] regions, float[N, 4] normal, float[N, 2] best,
    int64[N, 2] places, float[N, 4, 4] mixed, float[G, 4] scattered, int64[2, K] found,
    int64[M, 3] kept, float[P, 4] chosen, float[N, 4] doubled, float[T, N, 4] history,
    float[1, 6, 2] spectrum, float[Q] cut, float[W] ramp
) {
    conv = Conv<pads = [1, 0, 1, 0], strides = [2, 1], dilations = [1, 2]>(x, filters, bias)
    layer = LeakyRelu<alpha = 0.25>(conv)
    padded = Pad<mode = "reflect">(x, pads)
    resized = Resize<mode = "cubic", coordinate_transformation_mode = "align_corners">(
        padded, "", scales)
    pooled = AveragePool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 0, 1, 0],
        count_include_pad = 1>(x)
    rows = Shape<end = 1>(x)
    grid_shape = Concat<axis = 0>(rows, grid_tail)
    grids = Expand(grid, grid_shape)
    sampled = GridSample<padding_mode = "border">(x, grids)
    corners = Squeeze(boxes, zero)
    regions = RoiAlign<output_height = 2, output_width = 2, sampling_ratio = 2,
        spatial_scale = 2.0>(x, corners, pictures)
    means = ReduceMean<axes = [2, 3], keepdims = 0>(x)
    normal = LayerNormalization<epsilon = 0.01>(means, gain, gain)
    best, places = TopK<largest = 0>(normal, two)
    soft = LogSoftmax(normal)
    sums = CumSum(soft, one)
    column = Unsqueeze(sums, two)
    line = Transpose<perm = [0, 2, 1]>(column)
    product = MatMul(column, line)
    small = Less(product, limit)
    clipped = Clip(product, limit)
    mixed = Where(small, product, clipped)
    picked = GatherElements<axis = 1>(normal, places)
    added = ScatterElements<axis = 1, reduction = "add">(means, places, picked)
    first = GatherND(added, origin)
    scattered = ScatterND(normal, origin, first)
    positive = Relu(normal)
    found = NonZero(positive)
    kept = NonMaxSuppression(boxes, scores, six, half)
    some = Greater(count, one)
    chosen = If(some) <
        then_branch = yes() => (float[P, 4] twice) { twice = Concat<axis = 0>(means, normal) },
        else_branch = no() => (float[P, 4] once) { once = Sigmoid(means) }>
    doubled, history = Loop(count, "", means) <
        body = step(int64 i, bool going, float[N, 4] was) => (
            bool on, float[N, 4] now, float[N, 4] noted) {
            on = Identity(going)
            now = Add(was, was)
            noted = Tanh(was)
        }>
    left = Gather<axis = 2>(boxes, zero)
    spectrum = DFT(left)
    end = Unsqueeze(count, zero)
    cut = Slice(gain, zero, end)
    sizes = Shape(x)
    width = Gather(sizes, three)
    steps = Range(nought, width, one)
    ramp = Cast<to = 1>(steps)
}"""


def wave(*shape):
    """Numbers that no release of NumPy can change."""
    return np.sin(np.arange(np.prod(shape)) ** 2 * 0.37).reshape(shape).astype(np.float32)


def model():
    return make_model(
        TEXT,
        filters=wave(6, 4, 3, 2),
        bias=wave(6),
        pads=[0, 0, 1, 2, 0, 0, 2, 0],
        scales=[1, 1, 1.5, 2],
        grid=wave(1, 3, 3, 2) * 1.2,
        grid_tail=[3, 3, 2],
        pictures=[0] * 6,
        gain=wave(4) + 1.5,
        scores=wave(1, 1, 6) + 1,
        origin=[[0]],
        limit=20.0,
        half=[0.5],
        zero=[0],
        two=[2],
        six=[6],
        nought=0,
        one=1,
        three=3,
    )


def inputs(batch, height, width, count):
    corners = np.abs(wave(1, 6, 2))
    return {
        "x": wave(batch, 4, height, width),
        "boxes": np.concatenate([corners, corners + 1.5], axis=2),
        "count": np.array(count),
    }
