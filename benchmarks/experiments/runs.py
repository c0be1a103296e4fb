"""Long training that survives a kill: early stopping, checkpoints, and the record of a run."""

import argparse
import json
import os
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np

from mmbook.files.disk import atomic

os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # For faster convolutions.
ROOT = Path(__file__).parents[2]


class Diverged(SystemExit):
    """Training reached a loss that is not finite."""


def parser(description):
    """The options that every experiment takes."""
    formatter = argparse.RawDescriptionHelpFormatter
    options = argparse.ArgumentParser(description=description, formatter_class=formatter)
    options.add_argument("--results", type=Path, default=ROOT / "data" / "results")
    options.add_argument("--checkpoints", type=Path, default=ROOT / "build" / "experiments")
    options.add_argument("--threads", type=int, default=0, help="TensorFlow's; 0 is every core")
    return options


def limit_threads(threads):
    if threads:
        import tensorflow as tf

        tf.config.threading.set_intra_op_parallelism_threads(threads)
        tf.config.threading.set_inter_op_parallelism_threads(threads)


def versions():
    """What the numbers depend on, beside the settings."""
    return {name: version(name) for name in ("mmbook", "numpy", "tensorflow", "keras")}


def idle(scores, tolerance):
    """The epochs since the last that lowered the score by more than the share ``tolerance``."""
    best, count = np.inf, 0
    for score in scores:
        best, count = (score, 0) if score < best * (1 - tolerance) else (best, count + 1)
    return count


def recorded(path, settings):
    """The learning curves in a checkpoint, which must have been trained with these settings."""
    with np.load(path) as file:
        record = json.loads(str(file["record"]))
    if record["settings"] != json.loads(json.dumps(settings)):
        raise SystemExit(f"{path} was trained with {record['settings']}; delete its folder first")
    return record["curves"]


def train(path, settings, model, optimizer, epoch, *, watch="val_loss", epochs=None):
    """Call ``epoch(curves)`` until ``curves[watch]`` stops falling, and return the curves.

    ``epoch`` trains once and returns its measurements by name. The run ends when it has been
    `idle` for ``settings["patience"]`` epochs or has reached zero, or after exactly ``epochs`` if
    that is given. It leaves ``model`` with the weights of its best epoch. Every epoch is written
    to ``path``. Called again, a run goes on from there, and ends as it would have without a break.
    """
    variables, curves, best = [*model.variables, *optimizer.variables], {watch: []}, []
    if path.exists():
        curves = recorded(path, settings)
        with np.load(path) as file:
            for i, variable in enumerate(variables):
                variable.assign(file[f"state{i}"])
            best = [file[f"best{i}"] for i in range(len(model.weights))]

    def ended():
        if epochs:
            return len(curves[watch]) >= epochs
        waited = idle(curves[watch], settings["tolerance"])
        return waited >= settings["patience"] or 0 in curves[watch]

    while not ended():
        start = time.process_time()
        found = {name: float(value) for name, value in epoch(curves).items()}
        if not np.isfinite(list(found.values())).all():
            raise Diverged(f"{path.stem} diverged: {found}")
        if found[watch] < min(curves[watch], default=np.inf):
            best = model.get_weights()
        found["cpu_seconds"] = time.process_time() - start
        for name, value in found.items():
            curves.setdefault(name, []).append(value)
        arrays = {f"state{i}": variable.numpy() for i, variable in enumerate(variables)}
        arrays |= {f"best{i}": weight for i, weight in enumerate(best)}
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic(path) as file:
            np.savez(file, record=json.dumps({"settings": settings, "curves": curves}), **arrays)
        shown = ", ".join(f"{name} {value:.4g}" for name, value in found.items())
        print(f"{path.stem}, epoch {len(curves[watch])}: {shown}", flush=True)
    model.set_weights(best)
    return curves
