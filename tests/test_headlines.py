"""The README's figures, against the tables that `make bench` stored."""

import json
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text("utf-8")
BAND, SELECTOR = r"Band \| ", "Selector, 16 of 64, N_S = 4, (?:simulated|ray-traced)"


def number(text):
    return float(re.match(r"[\d,.]+", text.strip())[0].replace(",", ""))


def stored(table, row, column):
    """That column, counted from 0, of every row that starts with the pattern."""
    lines = (ROOT / "data" / "results" / "bench" / f"{table}.md").read_text("utf-8").splitlines()
    cells = [line.split("|")[column + 1] for line in lines if re.match(rf"\| {row}", line)]
    assert cells
    return cells


@pytest.mark.parametrize(
    "words, table, row, column",
    [
        ("over (.+?)× faster than MO-AltMin", "links", r"16×\d+ \| mo-altmin on pymanopt", 3),
        (r"over ([\d.]+)× faster than the same", "links", r"16×\d+ \| coordinate in batched", 3),
        (r"Over (\d+)× faster than pymanopt", "front_ends", BAND + "mo-altmin on", 3),
        (r"over ([\d.]+)× faster than NumPy", "front_ends", BAND + "coordinate in", 3),
        (r"over ([\d.]+)% of L-BFGS", "front_ends", r"Band(, ray-traced)? \| coordinate \|", 6),
        (r"over (\d+)× faster than the published", "user_speed", "`bab`.*LeNet", 5),
        (r"Closes over (\d+)%", "networks", SELECTOR, 2),
    ],
)
def test_a_headline_is_a_floor(words, table, row, column):
    assert min(map(number, stored(table, row, column))) > number(re.search(words, README)[1])


@pytest.mark.parametrize(
    "words, table, row, column",
    [
        (r"with ([\d,]+) weights", "devices", '`"antennas"`, weights', 1),
        (r"Wins back (\d+)%", "networks", "Denoiser, 16×64, simulated.*won back", 2),
        (r"Wins back .*? and (\d+)%", "networks", "Denoiser, 16×64, ray-traced.*won back", 2),
        (r"Keeps (\d+)%", "estimator", "64 slots.* simulated links", 1),
        (r"Keeps .*? and (\d+)%", "estimator", "64 slots.* ray-traced links", 1),
    ],
)
def test_a_headline_is_the_rounded_result(words, table, row, column):
    assert round(number(*stored(table, row, column))) == number(re.search(words, README)[1])


def test_the_twin_cnns_headline_is_the_stored_one():
    found = json.loads((ROOT / "data" / "results" / "twin-cnn.json").read_text())["headline"]["new"]
    assert f"it keeps {found['cnn'][0][0] / found['mo-altmin'][0][0]:.0%} of their rate" in README


@pytest.mark.parametrize("n_rx, n_streams", [(64, 1), (30, 4)])
def test_what_the_readme_calls_proved_was_proved(n_rx, n_streams):
    assert f"16 of {n_rx} antennas" in README
    (cell,) = stored("antenna_proofs", rf"{n_rx} \| {n_streams} ", 2)
    assert re.fullmatch(r" (\d+) of \1 ", cell)
