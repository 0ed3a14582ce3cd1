"""choose-k, quantize and info."""

import sys

import numpy as np
import pytest

import gpukmeans as gk
from gpukmeans.cli import info


def test_choose_k_reports_the_librarys_scores(command, customers):
    found = command.json("choose-k customers.csv -k 2-5 --seed 0")
    expected = gk.choose_k(customers, range(2, 6), scale="zscore", random_state=0)
    assert (found["ks"], found["best_k"]) == ([2, 3, 4, 5], 3)
    np.testing.assert_allclose(found["inertias"], expected.inertia)
    np.testing.assert_allclose(found["silhouettes"], expected.silhouette)
    assert "It is the largest tried" in command.text("choose-k customers.csv -k 1-3")


def test_quantize_writes_a_palette_png(command):
    image = pytest.importorskip("PIL.Image")
    pixels = np.array([[[250, 0, 0], [254, 0, 0], [0, 0, 255]]] * 2, np.uint8)
    image.fromarray(pixels).save("in.png")
    found = command.json("quantize in.png -k 2 --out o.png")
    assert sorted(zip(found["sizes"], found["palette"], strict=True)) == [
        (2, [0, 0, 255]),
        (4, [252, 0, 0]),
    ]
    with image.open("o.png") as saved:
        assert (saved.mode, saved.convert("RGB").getpixel((0, 0))) == ("P", (252, 0, 0))
    assert "#fc0000  66.7%" in command.text("quantize in.png -k 2")
    assert "end the name in .png" in command.error("quantize in.png --out o.jpg")
    assert "would replace an input" in command.error("quantize in.png --out in.png")
    assert "absent.png" in command.error("quantize absent.png")


def test_info_says_why_there_is_no_gpu(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    cpu, gpu = command.json("info")["devices"]
    assert (cpu["kernels"], gpu["kernels"]) == ("fused", None)
    assert "CuPy cannot be imported" in gpu["problem"]
    assert 'pip install "gpukmeans[cuda13]"' in command.text("info")


def test_info_says_why_kernels_are_missing(command, monkeypatch):
    def broken(*_, **__):
        raise ImportError("Numba needs another NumPy")

    monkeypatch.setattr(info, "choose_kernels", broken)
    monkeypatch.setattr(info.devices, "gpu_problem", lambda: "there is none")
    assert "generic kernels. Numba needs another NumPy" in command.text("info")
