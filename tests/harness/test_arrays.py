"""Arrays are read from each format as they were stored, and a file that cannot be used is refused."""

import argparse
import io
import json
import struct
import zipfile

import ml_dtypes
import numpy as np
import pytest
import safetensors.torch
import torch

from crosscheck._core.errors import UsageError
from crosscheck._files.arrays import read_array

ARRAY = np.arange(24.0).reshape(2, 3, 4)


def tensor_of(array):
    return torch.tensor(ARRAY).to(getattr(torch, array.dtype.name))


def save_npy(path, array):
    with open(path, "wb") as file:
        np.save(file, array)


def save_npz(path, array):
    with open(path, "wb") as file:
        np.savez_compressed(file, only=array)


def save_deflated_pt(path, array):
    torch.save(tensor_of(array), content := io.BytesIO())
    with zipfile.ZipFile(content) as old, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            new.writestr(name, old.read(name))


WRITERS = {
    "npy": save_npy,
    "npz": save_npz,
    "pt": lambda path, array: torch.save(tensor_of(array), path),
    "old pt": lambda path, array: torch.save(tensor_of(array), path, _use_new_zipfile_serialization=False),
    "deflated pt": save_deflated_pt,
    "safetensors": lambda path, array: safetensors.torch.save_file({"x": tensor_of(array)}, path),
}


@pytest.mark.parametrize("dtype", ["float64", "float16", ml_dtypes.bfloat16, "uint8", "int64", "complex64"])
@pytest.mark.parametrize("writer", WRITERS)
def test_shape_and_type_are_kept_whatever_the_suffix(writer, dtype, tmp_path):
    WRITERS[writer](tmp_path / "saved.bin", ARRAY.astype(dtype))
    np.testing.assert_array_equal(read_array(tmp_path / "saved.bin"), ARRAY.astype(dtype), strict=True)


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_that_is_cut_short_is_refused(writer, tmp_path):
    WRITERS[writer](path := tmp_path / "a", ARRAY)
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(UsageError, match=r"^cannot read .*a: it is .*cut short"):
        read_array(path)


@pytest.mark.parametrize("start", [b"PK", b"\x80\x02"])
def test_safetensors_whose_length_spells_another_format(start, tmp_path):
    header = json.dumps({"x": {"dtype": "U8", "shape": [2], "data_offsets": [0, 2]}}).encode()
    (tmp_path / "a").write_bytes(start + bytes(6) + header.ljust(int.from_bytes(start, "little")) + b"\7\10")
    assert read_array(tmp_path / "a").tolist() == [7, 8]


def test_another_byte_order_and_fortran_order(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(ARRAY.astype(">f4")))
    np.testing.assert_array_equal(read_array(tmp_path / "a.npy"), ARRAY.astype(np.float32), strict=True)


def test_a_checkpoint_from_cuda_gives_its_tensors_by_path(tmp_path, monkeypatch):
    tensor = torch.tensor(ARRAY)
    content = {
        "epoch": 3,
        "model": {"conv.weight": torch.nn.Parameter(tensor)},
        "batch": [tensor.clone().requires_grad_().mT, (tensor * 1j).conj(), tensor.to_sparse()],
    }
    with monkeypatch.context() as patch:
        patch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:3")
        torch.save(content, path := tmp_path / "last.pth")
    assert b"cuda:3" in path.read_bytes()
    expected = {"model.conv.weight": ARRAY, "batch.0": ARRAY.mT, "batch.1": ARRAY * -1j, "batch.2": ARRAY}
    for key, array in expected.items():
        np.testing.assert_array_equal(read_array(f"{path}:{key}"), array, strict=True)


def test_names_and_keys_may_hold_colons(tmp_path):
    np.savez(path := tmp_path / "12:30.npz", **{"grid:0": ARRAY, "image": ARRAY[0]})
    np.save(tmp_path / "a:b.npy", ARRAY[1])
    assert read_array(f"{path}:grid:0").shape == (2, 3, 4)
    assert read_array(tmp_path / "a:b.npy")[0, 0] == 12


@pytest.mark.parametrize(("key", "fault"), [("", "holds several arrays"), (":grd", "has no array 'grd'")])
def test_a_wrong_key_lists_those_that_exist(key, fault, tmp_path):
    np.savez(path := tmp_path / "a.npz", **{"grid": ARRAY, "\x1b[2J": ARRAY[0]})
    with pytest.raises(UsageError) as raised:
        read_array(f"{path}{key}")
    assert fault in str(raised.value) and str(raised.value).endswith(r"grid (2, 3, 4), \x1b[2J (3, 4)")


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_objects_are_never_unpickled(tmp_path):
    torch.save({"x": torch.ones(2), "y": Touches(tmp_path / "ran")}, tmp_path / "a.pt")
    torch.save({"x": torch.ones(2), "args": argparse.Namespace()}, tmp_path / "b.pt")
    np.save(tmp_path / "a.npy", np.array([Touches(tmp_path / "ran")]))
    for name, named in {"a.pt": "open", "b.pt": "argparse.Namespace", "a.npy": "Python objects"}.items():
        with pytest.raises(UsageError, match=f"{named}.* never unpickled"):
            read_array(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def npy_header(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    np.lib.format.write_array_header_1_0(content := io.BytesIO(), header)
    return content.getvalue()


def test_a_small_file_that_claims_a_huge_array_is_refused(tmp_path):
    huge = (10**6, 10**6)
    (tmp_path / "a.npy").write_bytes(npy_header(huge))
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("x.npy", npy_header(huge))
    torch.save(torch.ones(1).expand(huge), tmp_path / "a.pt")
    for name in ("a.npy", "a.npz", "a.pt"):
        with pytest.raises(UsageError, match="over the limit of 1,073,741,824 values"):
            read_array(tmp_path / name)
    (tmp_path / "b.npy").write_bytes(npy_header((30000, 30000)))
    header = json.dumps({"x": {"dtype": "F32", "shape": huge, "data_offsets": [0, 4 * 10**12]}}).encode()
    (tmp_path / "b.safetensors").write_bytes(struct.pack("<Q", len(header)) + header)
    for name in ("b.npy", "b.safetensors"):
        with pytest.raises(UsageError, match="cut short"):
            read_array(tmp_path / name)


def test_what_is_no_array_of_numbers_is_refused(tmp_path):
    np.save(tmp_path / "words.npy", np.array(["a"]))
    (loop := []).append(loop)
    torch.save(loop, tmp_path / "loop.pt")
    torch.save({"epoch": 1}, tmp_path / "none.pt")
    (tmp_path / "text").write_text("1 2 3")
    reasons = {
        "words.npy": "not numbers",
        "words.npy:x": "has no key",
        "loop.pt": "over the limit",
        "none.pt": "holds no arrays",
        "text": "it is not a",
        "absent.npz:x": "no such file",
    }
    for name, reason in reasons.items():
        with pytest.raises(UsageError, match=reason):
            read_array(tmp_path / name)
