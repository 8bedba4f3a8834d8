"""Reading and writing .npy, against NumPy itself, through a model that returns its input."""

import io
import re

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.e2e.cli_process import cli, failure
from tests.e2e.generated_models import save, value

CODES = ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"]
FLOATS = np.arange(6, dtype=np.float32).reshape(2, 3)


def npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def with_header(header, data=b""):
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header.encode() + data


def floats_shaped(shape):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}")


def identity_command(folder, file, element_type=TensorProto.FLOAT, shape=FLOATS.shape):
    nodes = [helper.make_node("Identity", ["x"], ["y"])]
    inputs, outputs = ([value(name, shape, element_type)] for name in "xy")
    model = save(folder / "identity", nodes, inputs, outputs)
    (folder / "x.npy").write_bytes(file)
    return ["run", model, "--input", f"x={folder}/x.npy", "--output-dir", folder]


def assert_reads_as(folder, file, array):

    plain = array.astype(array.dtype.newbyteorder("<"), order="C")
    cli(*identity_command(folder, file, helper.np_dtype_to_tensor_dtype(plain.dtype), plain.shape))
    written = np.load(folder / "0.npy")
    np.testing.assert_array_equal(written, plain, strict=True)
    assert written.flags.c_contiguous


@pytest.mark.parametrize("code", CODES)
@pytest.mark.parametrize(("byte_order", "order"), [("<", "C"), (">", "F")])
def test_every_type_in_both_orders(tmp_path, code, byte_order, order):
    numbers = np.random.default_rng(0).integers(0, 2 if code == "b1" else 100, (2, 3, 1, 5))
    array = numbers.astype(byte_order + code, order=order)
    assert_reads_as(tmp_path, npy(array), array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version(tmp_path, version):
    assert_reads_as(tmp_path, npy(FLOATS.T, version), FLOATS.T)


@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0, 3), (1,) * 16, (70000,)])
def test_odd_shapes(tmp_path, shape):
    array = np.random.default_rng(0).random(shape, np.float32)
    assert_reads_as(tmp_path, npy(array), array)


@pytest.mark.parametrize(
    "header",
    [
        "{'descr': '<f4', 'fortran_order': False, 'shape': (2L, 3L), }\n",
        '{"shape":(2,3,),"fortran_order":False,"descr":"<f4"}',
    ],
    ids=["python 2", "another writer"],
)
def test_headers_of_other_writers(tmp_path, header):
    assert_reads_as(tmp_path, with_header(header, FLOATS.tobytes()), FLOATS)


def test_bf16_goes_through_f32(tmp_path):
    array = np.array([1, -2.5, 1 + 3 / 512], np.float32)
    cli(*identity_command(tmp_path, npy(array), TensorProto.BFLOAT16, array.shape))
    expected = np.array([1, -2.5, 1 + 1 / 128], np.float32)
    np.testing.assert_array_equal(np.load(tmp_path / "0.npy"), expected, strict=True)


BAD_FILES = {
    "empty": (b"", "not a .npy file"),
    "text": (b"1,2,3\n4,5,6\n", "not a .npy file"),
    "npz": (b"PK\x03\x04", "npz"),
    "version": (b"\x93NUMPY\x04\x00\x00\x00", "version is 4"),
    "cut length": (npy(FLOATS)[:9], "truncated"),
    "cut header": (npy(FLOATS)[:40], "truncated"),
    "long header": (b"\x93NUMPY\x02\x00\xff\xff\xff\xff{", "above 65536"),
    "cut data": (npy(FLOATS)[:-1], "takes 24 bytes.* 23; it is truncated"),
    "two arrays": (npy(FLOATS) * 2, "one array"),
    "objects": (npy(np.array([{}])), r"'\|O'"),
    "strings": (npy(np.array(["a"])), "'<U1'"),
    "complex": (npy(np.array([1j])), "'<c16'"),
    "records": (npy(np.zeros(1, [("shape", "f4")])), "records"),
    "no order": (with_header("{'descr': '<f4', 'shape': ()}"), "no 'fortran_order'"),
    "words": (floats_shaped("(two,)"), "'shape' is damaged"),
    "negative": (floats_shaped((-1, 3)), "-1"),
    "huge": (floats_shaped((2**40, 2**40)), "1099511627776"),
    "large": (floats_shaped((2**30,)), "truncated"),
}


@pytest.mark.parametrize(("file", "said"), BAD_FILES.values(), ids=BAD_FILES)
def test_bad_files_are_refused_by_name(tmp_path, file, said):
    assert re.search(f"x.npy: .*{said}", failure(*identity_command(tmp_path, file)))
