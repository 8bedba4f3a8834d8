"""Quantizes a trained ResNet-50, checks its answers, and times it beside the peers' f32 and int8.

Then it times YOLOX-nano in int8 beside Inferry's f32. The photographs that calibrate ResNet-50
and those that test it are different ones, from scikit-image.
"""

import argparse
import contextlib
import importlib.resources
import itertools
import json
import logging
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

import huggingface_hub
import numpy as np
import onnx
import onnxruntime
import safetensors.numpy
from onnx import numpy_helper
from PIL import Image

from tests.bench import compare, networks, results
from tests.bench.contestants import INFERRY, ROOT, TITLES, BenchError, Contestant, Split
from tests.e2e.server_process import SHARED

YOLOX = SHARED / "models/onnx/yolox-nano"
REPOSITORY = "microsoft/resnet-50"
CALIBRATION_PHOTOGRAPHS = [
    "astronaut.png",
    "brick.png",
    "coins.png",
    "hubble_deep_field.jpg",
    "ihc.png",
    "motorcycle_left.png",
]
TEST_PHOTOGRAPHS = [
    "camera.png",
    "chelsea.png",
    "clock_motion.png",
    "coffee.png",
    "grass.png",
    "gravel.png",
    "retina.jpg",
    "rocket.jpg",
]
CALIBRATION_CROPS = 128
# The model's preprocessing takes the middle of a picture of this size as it is.
SIDE, MARGIN = 256, 16
CONFIDENT = 0.5
# Most of its raw output is the boxes of cells that hold no object, which rounding moves freely.
MAX_YOLOX_ERROR = 0.25
PEERS = results.SERVER_PEERS
DEPTHS = [3, 4, 6, 3]
BY_NNCF = ("openvino", "int8 by NNCF")


def trained_onnx(checkpoint):
    """The checkpoint as an exporter would write it, with its batch norms folded."""
    weights = safetensors.numpy.load_file(checkpoint / "model.safetensors")
    units = ["resnet.embedder.embedder"]
    for stage, depth in enumerate(DEPTHS):
        for block in range(depth):
            parts = ["layer.0", "layer.1", "layer.2", *(["shortcut"] if block == 0 else [])]
            units += [f"resnet.encoder.stages.{stage}.layers.{block}.{part}" for part in parts]
    layers = []
    for unit in units:
        gain, shift, mean, variance = (
            weights[f"{unit}.normalization.{name}"]
            for name in ["weight", "bias", "running_mean", "running_var"]
        )
        scale = gain / np.sqrt(variance + np.float32(1e-5))
        filters = weights[f"{unit}.convolution.weight"] * scale[:, None, None, None]
        layers.append([filters, shift - mean * scale])
    layers.append([weights["classifier.1.weight"], weights["classifier.1.bias"]])

    model = networks.resnet(DEPTHS, bottleneck=True)
    arrays = itertools.chain.from_iterable(layers)
    for tensor, array in zip(model.graph.initializer, arrays, strict=True):
        tensor.CopyFrom(numpy_helper.from_array(array.reshape(tensor.dims), tensor.name))
    return model


def crops(names):
    """Seeded squares of each photograph in turn, some mirrored, without end."""
    data = importlib.resources.files("skimage.data")
    photographs = [Image.open(data / name).convert("RGB") for name in names]
    random = np.random.default_rng(0)
    for photograph in itertools.cycle(photographs):
        side = min(photograph.size) * random.uniform(0.35, 1)
        left, top = (random.uniform(0, size - side) for size in photograph.size)
        box = (left, top, left + side, top + side)
        crop = photograph.resize((SIDE, SIDE), Image.Resampling.BICUBIC, box)
        yield crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else crop


def preprocessor(checkpoint):
    settings = json.loads((checkpoint / "preprocessor_config.json").read_text())

    def pixels(crop):
        middle = np.asarray(crop)[MARGIN:-MARGIN, MARGIN:-MARGIN] / 255
        normal = (middle - settings["image_mean"]) / settings["image_std"]
        return np.ascontiguousarray(normal.transpose(2, 0, 1)[None], np.float32)

    return pixels


def quantize_with_inferry(checkpoint, pictures, output, threads):
    with tempfile.TemporaryDirectory() as folder:
        for index, picture in enumerate(pictures):
            picture.save(f"{folder}/{index:03}.png", compress_level=1)
        command = [ROOT / "build/bin/inferry", "quantize", checkpoint, f"--threads={threads}"]
        command += ["--calibration", folder, "--output", output]
        if subprocess.run(command, stdout=sys.stderr).returncode:
            raise BenchError("inferry quantize failed")


def quantize_for_peers(source, target, tensors):
    """By ONNX Runtime's tool, with the 7-bit weights that it advises where there is no VNNI."""
    from onnxruntime import quantization

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(({"pixels": tensor} for tensor in tensors), None)

    logging.disable(logging.WARNING)
    quantization.quantize_static(
        source,
        target,
        Reader(),
        per_channel=True,
        reduce_range=True,
        activation_type=quantization.QuantType.QUInt8,
    )


def without_rounding_before_sums(model):
    """OpenVINO fuses a residual sum into its layer only if nothing is rounded between them."""
    makers = {output: node for node in model.graph.node for output in node.output}
    for node in [node for node in model.graph.node if node.op_type == "Add"]:
        dequantize = makers[node.input[0]]
        quantize = makers[dequantize.input[0]]
        node.input[0] = quantize.input[0]
        model.graph.node.remove(dequantize)
        model.graph.node.remove(quantize)
    return model


def quantize_with_nncf(folder, tensors):
    """Writes model.xml by OpenVINO's own tool, with its defaults."""
    # OpenVINO's converter, which is not needed, reports usage when it is imported.
    sys.modules["openvino.tools.ovc"] = None
    import nncf
    import openvino

    model = openvino.Core().read_model(folder / "model.onnx")
    with contextlib.redirect_stdout(sys.stderr):
        quantized = nncf.quantize(model, nncf.Dataset(tensors), subset_size=len(tensors))
    openvino.save_model(quantized, folder / "model.xml", compress_to_fp16=False)


def write_models(checkpoint, root, threads):
    """A folder for each runtime and precision, as a Contestant takes it."""
    folders = {
        (name, precision): root / f"{name}-{precision}"
        for precision in ["int8", "f32"]
        for name in [INFERRY, *PEERS]
    }
    folders[BY_NNCF] = root / "nncf"
    model = trained_onnx(checkpoint)
    for folder in folders.values():
        folder.mkdir()
        compare.write_model(model, folder)
    pictures = list(itertools.islice(crops(CALIBRATION_PHOTOGRAPHS), CALIBRATION_CROPS))
    quantize_with_inferry(checkpoint, pictures, folders[INFERRY, "int8"] / "model", threads)
    quantized = folders[compare.ORACLE, "int8"] / "model.onnx"
    tensors = list(map(preprocessor(checkpoint), pictures))
    quantize_with_nncf(folders[BY_NNCF], tensors)
    quantize_for_peers(folders[compare.ORACLE, "f32"] / "model.onnx", quantized, iter(tensors))
    fused = without_rounding_before_sums(onnx.load(quantized))
    onnx.save(fused, folders["openvino", "int8"] / "model.onnx")
    return folders


def confident_crops(model, pixels, count):
    """Test crops on which ONNX Runtime's f32 is confident, each with that class."""
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    found = []
    for tried, crop in enumerate(crops(TEST_PHOTOGRAPHS), 1):
        [[logits]] = session.run(None, {"pixels": pixels(crop)})
        if 1 / np.exp(logits - logits.max()).sum() > CONFIDENT:
            found.append((crop, logits.argmax()))
        if len(found) == count:
            return found, tried
    raise AssertionError("the crops have no end")


def count_agreeing(contestant, folder, found, pixels, threads):
    agreeing = 0
    for crop, expected in found:
        np.save(folder / "input0x1.npy", pixels(crop))
        agreeing += contestant.outputs(Split(1, threads, 1))[0].argmax() == expected
    return agreeing


def take_turns(contestants, splits, rounds):
    """For each contestant, a Score. Its best split is that with the best median."""
    speeds, rates = defaultdict(list), defaultdict(list)
    for index in range(rounds):
        for split in splits:
            for key in list(contestants)[:: -1 if index % 2 else 1]:
                seconds, rate = contestants[key].time(split, compare.TURN_SECONDS)
                speeds[key, split].append(1 / seconds)
                rates[key, split].append(rate)
    scores = {}
    for key in contestants:
        best = max(splits, key=lambda split, key=key: median(rates[key, split]))
        scores[key] = results.Score(speeds[key, splits[0]], rates[key, best], best)
    return scores


def markdown(scores, agreeing, count):
    rows = [["Runtime", *results.KINDS.values(), "Same top class"]]
    for (name, precision), score in scores.items():
        same = agreeing.get((name, precision))
        rows.append(
            [
                f"{TITLES[name]}, {precision}",
                *(results.score_cell(score, kind) for kind in results.KINDS),
                "" if same is None else f"{same} of {count} ({same / count:.1%})",
            ]
        )
    ratios = [["Inferry's int8 over", "At batch 1", "In throughput"]]
    for title, precision, ours in [
        ("The faster peer's f32", "f32", False),
        ("The faster peer's int8", "int8", False),
        ("Its own f32", "f32", True),
    ]:
        race = {
            f"rival {name} {kind}": score
            for (name, kind), score in scores.items()
            if kind.startswith(precision) and (name == INFERRY) == ours
        }
        if not race:
            continue
        result = results.Result(title, scores={**race, INFERRY: scores[INFERRY, "int8"]})
        ratios.append([title, *(results.ratio_cell(result.ratios(k, race)) for k in results.KINDS)])
    return f"{results.table(rows)}\n\n{results.table(ratios)}"


def measure(checkpoint, options):
    pixels = preprocessor(checkpoint)
    threads = options.threads
    splits = [Split(1, threads, 1), Split(threads, 1, 1), Split(threads, 1, 4)]
    with contextlib.ExitStack() as stack:
        root = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folders = write_models(checkpoint, root, threads)
        oracle = folders[compare.ORACLE, "f32"]
        found, tried = confident_crops(oracle / "model.onnx", pixels, options.crops)
        batch = np.concatenate([pixels(crop) for crop, _ in found[:4]])
        ours = {(INFERRY, "int8"): "model", (INFERRY, "f32"): checkpoint}
        contestants = {}
        for key, folder in folders.items():
            for rows in (1, 4):
                np.save(folder / f"input0x{rows}.npy", batch[:rows])
            file = ours.get(key, "model.onnx")
            contestant = Contestant(key[0], folder, threads, file, options.avx2)
            contestants[key] = stack.enter_context(contextlib.closing(contestant))
        # This shows that the checkpoint and the peers' file are one network.
        compare.check_agreement(
            contestants[INFERRY, "f32"].outputs(splits[0]),
            contestants[compare.ORACLE, "f32"].outputs(splits[0]),
        )
        if options.avx2:
            contestants = {key: one for key, one in contestants.items() if key[0] != compare.ORACLE}
        scores = take_turns(contestants, list(dict.fromkeys(splits)), options.rounds)
        agreeing = {
            key: count_agreeing(contestants[key], folders[key], found, pixels, threads)
            for key in contestants
            if key[1] != "f32"
        }
    peers = compare.HELD_PEERS if options.avx2 else PEERS
    return (
        f"{REPOSITORY}; {', '.join(map(compare.describe, peers))}; {threads} threads, "
        f"{'held to AVX2, ' * options.avx2}{options.rounds} rounds.\n"
        f"ONNX Runtime's f32 is above {CONFIDENT} on {len(found)} of "
        f"{tried} crops, in {len({best for _, best in found})} classes.\n\n"
    ) + markdown(scores, agreeing, len(found))


def measure_yolox(options):
    """A network of depthwise layers and SiLU, against Inferry's own f32."""
    threads = options.threads
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        pictures = list(itertools.islice(crops(CALIBRATION_PHOTOGRAPHS), CALIBRATION_CROPS))
        quantize_with_inferry(YOLOX, pictures, folder / "model", threads)
        pixels = np.asarray(next(crops(TEST_PHOTOGRAPHS)).resize((416, 416)), np.float32)
        np.save(folder / "input0x1.npy", np.ascontiguousarray(pixels.transpose(2, 0, 1)[None]))
        contestants = {
            (INFERRY, precision): stack.enter_context(
                contextlib.closing(Contestant(INFERRY, folder, threads, model, options.avx2))
            )
            for precision, model in [("int8", "model"), ("f32", YOLOX)]
        }
        splits = list(dict.fromkeys([Split(1, threads, 1), Split(threads, 1, 1)]))
        [rounded], [exact] = (one.outputs(splits[0]) for one in contestants.values())
        error = np.linalg.norm(rounded - exact) / np.linalg.norm(exact)
        if not error <= MAX_YOLOX_ERROR:
            raise BenchError(f"YOLOX-nano in int8 is off by {error:.2f} relative L2")
        scores = take_turns(contestants, splits, options.rounds)
    return f"YOLOX-nano, within {error:.3f} relative L2 of its f32.\n\n{markdown(scores, {}, 0)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    for name, default, meaning in [
        ("--threads", len(os.sched_getaffinity(0)), "threads for each runtime"),
        ("--rounds", 9, "turns for each runtime"),
        ("--crops", 600, "confident crops to test on"),
    ]:
        parser.add_argument(
            name, type=compare.positive, default=default, help=f"{meaning} ({default})"
        )
    parser.add_argument("--avx2", action="store_true", help=compare.AVX2_HELP)
    options = parser.parse_args()
    if options.crops < 4:
        parser.error("--crops must be at least 4, to fill a batch")
    try:
        files = ["*.json", "model.safetensors"]
        checkpoint = Path(huggingface_hub.snapshot_download(REPOSITORY, allow_patterns=files))
    except OSError:
        print(f"Skipping int8 ResNet-50: cannot download {REPOSITORY}")
        return
    try:
        print(measure(checkpoint, options))
        if YOLOX.is_dir():
            print(f"\n{measure_yolox(options)}")
    except BenchError as error:
        sys.exit(f"int8: {error}")


if __name__ == "__main__":
    main()
