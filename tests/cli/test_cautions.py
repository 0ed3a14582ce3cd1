"""What the command decides or points out about features."""

from pathlib import Path

import numpy as np
import pytest


def write(header, X):
    np.savetxt("a.csv", X, "%.10g", ",", header=header, comments="")


@pytest.mark.parametrize("code", [-9999, -200, -1, 999, 99999])
def test_a_repeated_code_is_pointed_out(command, rng, code):
    X = rng.normal(20, 3, (200, 2)).round(2)
    X[::12, 1] = code
    write("co,damp", X)
    assert f"--na={code}" in str(command.json("fit a.csv -k 3")["notes"])
    report = command.json(f"fit a.csv -k 3 --na={code}")
    assert (report["n_rows_missing"], report["notes"]) == (17, [])


def test_zeros_ratings_and_one_outlier_are_no_codes(command, rng):
    X = np.c_[
        rng.normal(50, 1, 99) * (rng.random(99) < 0.5), rng.integers(-1, 2, 99), rng.random(99)
    ]
    X[0, 2] = 40
    write("spend,vote,size", X)
    assert "--na" not in str(command.json("fit a.csv -k 3")["notes"])


def test_a_measurement_that_rises_by_one_is_kept_and_pointed_out(command, rng):
    write("ShopperID,Age,Income (k$)", np.c_[1:19, rng.integers(18, 25, 18), 41:59])
    report = command.json("fit a.csv -k 3")
    assert (report["columns"], report["left_out"]) == (["Age", "Income (k$)"], {"ShopperID": "id"})
    assert "Every value of 'Income (k$)'" in report["notes"][0]


@pytest.mark.parametrize("header", ["latitude,longitude", "pickup_lng,pickup_lat"])
def test_places_lie_on_a_sphere(command, rng, header):
    places = np.c_[rng.uniform(45, 47, 800), (rng.uniform(164, 196, 800) + 180) % 360 - 180]
    write(header, places[:, :: 1 if header.startswith("lat") else -1])
    report = command.json("fit a.csv -k 4 --seed 0 --model m.npz --out a.npy")
    assert (report["metric"], report["scale"]) == ("haversine", None)
    assert np.ptp(np.array(report["centers"])[:, 0]) < 0.5
    command.text("predict m.npz a.csv --out b.npy")
    np.testing.assert_array_equal(np.load("a.npy"), np.load("b.npy"))
    assert command.json("fit a.csv -k 4 --metric euclidean")["scale"] == "zscore"


def test_one_mistyped_row_does_not_decide_k(command, rng):
    X = 8 * rng.normal(size=(4, 3))[np.arange(400) % 4] + rng.normal(size=(400, 3)) / 3
    X[0] *= 1000
    write("a,b,c", X)
    report = command.json("fit a.csv --seed 0 --scale none")
    assert sorted(report["sizes"]) == [1, 99, 100, 100, 100]
    assert report["selection"]["outlier_ks"] == [2]
    assert "more than outliers" in command.text("choose-k a.csv --seed 0 --scale none")


def test_predict_fills_gaps_as_the_fit_did(command):
    Path("a.csv").write_text("age,pay\n30,50\n31,52\n60,90\n61,92\n")
    Path("b.csv").write_text("age,pay\n62,\n33,51\n")
    command.text("fit a.csv -k 2 --missing mean --model m.npz --out a.npy")
    command.text("predict m.npz b.csv --out b.npy")
    np.testing.assert_array_equal(np.load("b.npy"), np.load("a.npy")[[2, 0]])
    command.text("predict m.npz b.csv --out b.npy --missing skip")
    assert np.load("b.npy")[0] == -1
