"""Subarrays and bands: each method's rate beside L-BFGS on the rate, and its time."""

from functools import partial
from pathlib import Path

import numpy as np

import mmbook as mm
from benchmarks import baselines, yardsticks
from benchmarks.designs import SEED, at_equal_rate, design, difference, ours, outside
from benchmarks.harness import duration, ratio

HEADER = (
    "Link",
    "Method",
    "Time",
    "Over the default's",
    "Rate",
    "Less the default's",
    "Share of L-BFGS",
)
BAND, N = mm.Band(28e9, 400e6, 32), 30
WIDE = ("coordinate", "mo-altmin", "pe-altmin", "sohrabi", "somp", "phase")
SUBARRAY = ("coordinate", "sdr-altmin", "sic", "sohrabi")


def traced():
    paths = mm.Paths(**np.load(Path(__file__).parents[1] / "data" / "etoile_rays.npz"))
    B = mm.channels_from_paths(paths, 16, 64, band=BAND)
    return mm.normalize(B[B.values.any(axis=(1, 2, 3))][:N])


def polished(H, methods, snr_db=0, **settings):
    """L-BFGS runs from the first two methods' designs, and the best end counts on each channel."""
    G = H.values if isinstance(H, mm.Wideband) else H[:, None]
    starts = [design(H, method=method, snr_db=snr_db, **settings) for method in methods[:2]]
    return np.max([yardsticks.lbfgs_rates(G, start, snr_db) for start in starts], axis=0)


def job(name, H, methods, settings, others):
    points = {method: ours(H, method=method, **settings) for method in methods}
    (fast, first), best = points["coordinate"], polished(H, methods, **settings)
    for method, (seconds, rates) in (points | others(H, first.mean())).items():
        times, share = (duration(seconds), ratio(seconds / fast)), rates.mean() / best.mean()
        yield name, method, *times, f"{rates.mean():.2f}", difference(rates, first), f"{share:.1%}"


def fully_connected(H, _):
    return {"coordinate, fully connected": ours(H)}


def other_routes(B, rate):
    return {
        "coordinate in batched NumPy": at_equal_rate(B, rate, yardsticks.weighted_fit),
        "mo-altmin on pymanopt": outside(B, partial(baselines.ofdm_mo_altmin, n_streams=4, n_rf=4)),
    }


def cases():
    """Each front end's name, channels, methods and settings."""
    yield "Subarrays", mm.link_channels(100, 16, 64, seed=SEED), SUBARRAY, {"wiring": "subarray"}
    yield "Band", (B := mm.link_channels(N, 16, 64, band=BAND, seed=SEED)), WIDE, {}
    yield "Band, ray-traced", traced(), WIDE, {}
    lines = {"rx_array": mm.linear_array(16), "tx_array": mm.linear_array(128)}
    squinted = mm.link_channels(N, band=mm.Band(28e9, 2.8e9, 32), seed=SEED, **lines)
    yield "Band, squint", squinted, WIDE, lines
    yield "Band, subarrays", B, SUBARRAY, {"wiring": "subarray"}


def run():
    others = {"Subarrays": fully_connected, "Band": other_routes}
    for name, *case in cases():
        yield from job(name, *case, others.get(name, lambda *_: {}))
