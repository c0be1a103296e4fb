"""Retrain the shipped networks on simulated channels: ``python -m mmbook.learn --out FOLDER``."""

import argparse
from pathlib import Path

import numpy as np

from mmbook.learn.shipped import BITS, NETWORKS, file_name, load

# Steps and peak learning rate in floating point.
RECIPES = {
    "antennas": (5000, 5e-3),
    "beamformer": (10000, 5e-3),
    "denoiser": (4000, 1e-2),
    "estimator": (20000, 6e-3),
    "users": (1500, 1e-2),
}
# Each quantized version starts from the float weights, and takes these shares of both.
SHARES = {1: (0.4, 1.0), 2: (0.25, 0.5), 4: (0.1, 0.1), 8: (0.02, 0.01)}
SHORTER = {"estimator": 0.2}  # Its steps are slow, and it settles in fewer.


def retrain(name: str, bits: int | None, folder: Path) -> None:
    """Train one version of one network, and save it under the name that it ships with."""
    steps, rate = RECIPES[name]
    if bits is None:
        network = NETWORKS[name]()
    else:
        network = load(folder / file_name(name, None))
        steps, rate = round(steps * SHARES[bits][0] * SHORTER.get(name, 1)), rate * SHARES[bits][1]
    network.fit(
        steps=steps, learning_rate=rate, bits=bits, seed=np.random.default_rng([1, bits or 0])
    )
    path = folder / file_name(name, bits)
    print(f"{path}: {network.save(path):,} bytes")


def main() -> None:
    parser = argparse.ArgumentParser("python -m mmbook.learn", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(RECIPES)}; default: all")
    parser.add_argument(
        "--out", type=Path, required=True, help="mmbook/learn/weights replaces the shipped files"
    )
    parser.add_argument(
        "--bits", type=int, nargs="*", choices=BITS, default=BITS, help="versions besides float"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(RECIPES):
        parser.error(f"no network named {', '.join(unknown)}; choose from {', '.join(RECIPES)}")
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name in arguments.names or RECIPES:
        for bits in (None, *arguments.bits):
            retrain(name, bits, arguments.out)


if __name__ == "__main__":
    main()
