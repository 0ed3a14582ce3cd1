"""The command reads the formats of machine learning, and embeddings that were printed as text."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest

GROUP = np.arange(30) % 3


def points(d):
    rng = np.random.default_rng(d)
    return (4 * rng.normal(size=(3, d))[GROUP] + 0.1 * rng.normal(size=(30, d))).round(4)


def fitted(command, name, d, flags=""):
    """Return the report of a fit that must find the three groups among d features."""
    report = command.json(f"fit {name} -k 3 --seed 0 --out labels.npy --model m.npz {flags}")
    labels = np.load("labels.npy")
    assert len(report["columns"]) == d
    assert len(set(zip(labels, GROUP, strict=True))) == len(set(labels)) == 3
    command.text(f"predict m.npz {name} --out again.npy {flags}")
    np.testing.assert_array_equal(np.load("again.npy"), labels)
    return report


def write_csv(header, rows):
    with Path("a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])


SPELLINGS = {
    "list": lambda x: x.tolist(),
    "numpy scalars": lambda x: "[" + ", ".join(f"np.float32({v})" for v in x) + "]",
    "str of an array, wrapped": str,
    "repr of an array": lambda x: repr(x.astype("float32")),
    "tensor": lambda x: f"tensor({x.tolist()}, device='cuda:0')",
    "tuple": lambda x: tuple(x.tolist()),
    "json": lambda x: json.dumps(x.tolist(), separators=(",", ":")),
    "postgres": lambda x: "{" + ",".join(map(str, x)) + "}",
}


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("first", ["", "tokens"])
def test_printed_embeddings(command, spelling, first):
    rows = [(i * 7 % 11, f"note {i}", SPELLINGS[spelling](x)) for i, x in enumerate(points(40))]
    write_csv([first, "text", "embedding"], rows)
    assert fitted(command, "a.csv", 40)["columns"][0] == "embedding[0]"


def test_an_embedding_that_printing_cut_short(command):
    write_csv(["text", "embedding"], [(f"note {i}", x) for i, x in enumerate(points(1500))])
    assert "cut short" in command.error("fit a.csv -k 3")


@pytest.mark.parametrize("name", ["a.txt", "a.libsvm"])
@pytest.mark.parametrize("first", [0, 1])
def test_libsvm(command, name, first):
    pairs = (" ".join(f"{j}:{v}" for j, v in enumerate(x, first)) for x in points(4))
    Path(name).write_text("".join(f"{i % 7} {row}\n" for i, row in enumerate(pairs)))
    assert fitted(command, name, 4)["columns"][0] == f"feature_{first}"


def test_libsvm_rows_may_lack_the_last_index_of_the_model(command):
    Path("a.svm").write_text("1 1:1 3:1\n1 1:1.1 3:1\n0 2:9\n0 2:9.1\n")
    Path("b.svm").write_text("1 2:9\n")
    command.text("fit a.svm -k 2 --model m.npz --out a.npy")
    command.text("predict m.npz b.svm --out b.npy")
    assert np.load("b.npy")[0] == np.load("a.npy")[2] != np.load("a.npy")[0]


def test_arff(command):
    head = "% Leaves\n@RELATION leaves\n@ATTRIBUTE length REAL\n@ATTRIBUTE 'leaf width' NUMERIC\n"
    rows = "".join(f"{a},{b},{i % 2}\n" for i, (a, b) in enumerate(points(2)))
    Path("a.arff").write_text(head + "@ATTRIBUTE class {0,1}\n@DATA\n" + rows)
    assert fitted(command, "a.arff", 2)["columns"] == ["length", "leaf width"]
    Path("a.arff").write_text(Path("a.arff").read_text() + "?,1.5,0\n")
    assert command.json("fit a.arff -k 3")["n_rows_missing"] == 1


@pytest.mark.parametrize("counts", ["30 25\n", ""])
def test_word_vectors(command, counts):
    words = ["the", '"', ",", "1990", "NA", *(f"w{i}" for i in range(25))]
    lines = (
        f"{word} {' '.join(map(str, x))} \n" for word, x in zip(words, points(25), strict=True)
    )
    Path("a.txt").write_text(counts + "".join(lines))
    fitted(command, "a.txt", 25)


def test_word_vectors_that_were_cut_short(command):
    Path("a.vec").write_text("3 2\nthe 0.5 1.5\nof 2.5 0.1\n")
    assert "first line says 3" in command.error("fit a.vec -k 2")


def test_hdf5(command):
    with pytest.importorskip("h5py").File("a.hdf5", "w") as file:
        file["train"], file["test"] = points(5), points(6)
    assert "'train'" in command.error("fit a.hdf5 -k 3")
    fitted(command, "a.hdf5", 5, "--columns train")


def test_one_doubled_tab_in_a_table_without_a_header(command):
    lines = ["\t".join(map(str, x)) for x in points(5)]
    lines[6] = "\t\t".join(lines[6].rsplit("\t", 1))
    Path("a.txt").write_text("\n".join(lines))
    fitted(command, "a.txt", 5)
