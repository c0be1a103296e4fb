"""Elbir and Mishra's networks at one size: their labels and their training, kept on disk."""

import gc
import json
import math
import os
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

import mmbook as mm
from benchmarks.experiments import runs
from mmbook import datasets, learn
from mmbook.files.disk import atomic
from mmbook.learn.graphs import descent, traced, warm_cosine
from mmbook.learn.twin import twin_weights

import keras  # isort: skip

SEEDS = {"seen": 1, "new": 2, "test noise": 3, "validation noise": 1000, "weights": 0}
TRAINING_DB = (15, 20, 25)
PAPER_COPIES = 420  # Of each channel: 70% of 600.
NEGLIGIBLE = 0.01  # As a cross-entropy, or as a share of the error of outputting zeros.


@dataclass(frozen=True)
class Plan:
    """The sizes of an experiment, and how long its networks train."""

    size: int  #: Antennas at each end.
    keep: int
    n_channels: int = 400  #: For training.
    n_new: int = 400
    epoch: int = 8000  #: Samples between two validations, which are checkpoints too.
    effort: float = 1  #: Multiplies each fixed number of samples.
    patience: int = 5  #: Epochs without progress that end a run.
    #: The share by which an epoch must lower the score to count as progress.
    tolerance: dict = field(default_factory=lambda: {"cnn_as": 0.002, "cnn_rf": 0.05})
    max_nodes: int | None = None  #: Where branch-and-bound settles for the best found.
    at_once: int = 500  #: A larger batch is summed from parts of this size, to save memory.


@dataclass
class Twins:
    """Labels and networks for one `Plan`, each made when first needed."""

    plan: Plan
    root: Path
    records: dict = field(default_factory=dict)  #: Each network's settings and learning curves.

    def __post_init__(self):
        self.size, self.keep, self._data = self.plan.size, self.plan.keep, {}
        self.name = f"{self.keep}-of-{self.size}-on-{self.plan.n_channels}"
        self.folder = self.root / self.name

    def small(self, size=8, n_channels=1):
        """For the figures that need many networks: a smaller array, of which half is kept."""
        size, n_channels = min(size, self.size), n_channels * self.plan.n_channels
        plan = replace(self.plan, size=size, keep=size // 2, n_channels=n_channels)
        return Twins(plan, self.root, self.records)

    def channels(self, protocol, n=None, **model):
        n = n or self.plan.n_new
        return datasets.simulate_links(n, self.size, self.size, seed=SEEDS[protocol], **model)[:]

    def data(self, keep, streams, protocol="seen"):
        if (name := f"labels-{protocol}-{keep}-{streams}") not in self._data:
            H = self.channels(protocol, self.plan.n_channels if protocol == "seen" else None)
            search = {"selection": "bab", "max_nodes": self.plan.max_nodes}
            search = {"selection": "exhaustive"} if math.comb(self.size, keep) < 20_000 else search
            self._data[name] = datasets.label_links(
                H, n_antennas=keep, n_streams=streams, snr_db=0, folder=self.folder / name, **search
            )
        return self._data[name]

    def require_memory(self, kind):
        """Refuse at once what cannot fit: weights, their gradient, its history and a checkpoint."""
        needed = 24 * twin_weights(self.size if kind == "as" else self.keep, self.size, 400)
        if hasattr(os, "sysconf") and needed > os.sysconf("SC_PAGE_SIZE") * os.sysconf(
            "SC_PHYS_PAGES"
        ):
            raise SystemExit(f"{self.size} antennas need {needed / 1e9:.0f} GB of memory to train")

    def untrained(self, kind, data):
        """CNN_AS, CNN_RF or the MLP, for ``kind`` "as", "rf" or "mlp"."""
        network = learn.TwinSelector if kind == "as" else learn.TwinBeamformer
        layers = {} if kind == "as" else {"convolutions": kind == "rf"}
        return network(data, **layers, seed=SEEDS["weights"])

    def trainer(self, network, recipe):
        """The optimiser, the batch size and the step, for the recipes of `TwinSelector.fit`."""
        if recipe == "paper":
            batch = min(500, self.plan.at_once)
            parts = 500 // batch if batch < 500 else None
            optimizer = keras.optimizers.SGD(0.01, momentum=0.9, gradient_accumulation_steps=parts)
        else:
            batch, optimizer = 100, keras.optimizers.Adam(0.001, beta_2=0.98)
        loss = partial(network.loss, dropout=recipe == "paper" or network.kind == "cnn_as")
        return (
            optimizer,
            batch,
            traced(descent(loss, network.model.trainable_weights, optimizer), True),
        )

    def label(self, kind, keep=None, streams=4, samples=None, **how):
        """The name of a network's files, and of its entry in `records`."""
        words = [kind, keep or self.keep, streams, samples or "end"]
        words += [f"{key}={value}".replace(" ", "") for key, value in sorted(how.items())]
        return "-".join(map(str, words))

    def network(self, kind, keep=None, streams=4, samples=None, start=None, **how):
        """A trained network, from scratch or from the weights of ``start()``.

        It trains until early stopping, or on a fixed number of ``samples``. ``how`` has the
        arguments of `train`.
        """
        keep = keep or self.keep
        name = self.label(kind, keep, streams, samples, **how)
        path, summary, checkpoint = (self.folder / f"{name}.{x}" for x in ("mmnn", "json", "npz"))
        settings = asdict(self.plan) | {"seeds": SEEDS, "samples": samples} | how
        if not summary.exists():
            network = self.untrained(kind, data := self.data(keep, streams))
            if start:
                network.model.set_weights(start().model.get_weights())
            record = self.train(network, data, checkpoint, settings, **how)
            network.save(path)
            with atomic(summary) as file:
                file.write(json.dumps({"settings": settings} | record).encode())
            checkpoint.unlink()
        self.records[f"{self.name} {name}"] = record = json.loads(summary.read_text())
        if record["settings"] != json.loads(json.dumps(settings)):
            raise SystemExit(
                f"{path} was trained with {record['settings']}; delete its folder first"
            )
        gc.collect()  # Networks that are done with hold gigabytes, in cycles.
        return learn.load(path)

    def train(
        self,
        network,
        data,
        path,
        settings,
        *,
        recipe="fast",
        copies=None,
        csi_snr_db=TRAINING_DB,
        bits=None,
        peak=0.001,
        epochs=None,
    ):
        """Train on noisy copies, and validate on fresh ones, as the paper does.

        The fast recipe draws new noise throughout, unless ``copies`` limits the copies of each
        channel. On a fixed budget its rate follows a cosine. Otherwise the rate is halved
        whenever two epochs in a row bring no progress.

        Either loss could fall for ever toward zero, with no effect on a rate. So progress is that
        of a score in which `NEGLIGIBLE` losses hardly count. CNN_AS is done as soon as it is
        right on every validation sample, with a negligible loss.
        """
        tolerance = self.plan.tolerance[network.kind]
        each = max(1, self.plan.epoch // len(data))
        copies = copies or (PAPER_COPIES if recipe == "paper" else 10**9)
        passes, distinct = max(1, each // copies), max(1, copies // each)
        if not epochs and settings["samples"]:
            epochs = math.ceil(settings["samples"] * self.plan.effort / (each * len(data)))
        noise = {"csi_snr_db": csi_snr_db}
        held = data[:400] if len(data) > 400 else data
        held = list(network.examples(held, 100, copies=1, seed=SEEDS["validation noise"], **noise))

        def rate(curves, step, steps):
            step += steps * len(scores := curves["score"])
            if epochs:
                return warm_cosine(peak, steps * epochs, peak / 20)(step)
            waits = [runs.idle(scores[: i + 1], tolerance) for i in range(len(scores))]
            return peak * min(1, (step + 1) / 100) / 2 ** sum(n > 0 and n % 2 == 0 for n in waits)

        def epoch(curves):
            seed = [SEEDS["seen"], len(curves["score"]) % distinct]
            draw = partial(
                network.examples, data, batch, copies=min(each, copies), seed=seed, **noise
            )
            steps, losses = passes * math.ceil(min(each, copies) * len(data) / batch), []
            for example in (pair for _ in range(passes) for pair in draw()):
                if recipe == "fast":
                    optimizer.learning_rate.assign(rate(curves, len(losses), steps))
                losses.append(step(*example)[0])
            weights = [len(y) for _, y in held]
            tested = np.average([np.ravel(score(*pair)) for pair in held], 0, weights)
            found = {"loss": np.mean(losses), "val_loss": tested[0]}
            if network.kind == "cnn_as":
                worse = max(tested[0] - NEGLIGIBLE, 0) + 1 - tested[1]
                return found | {"val_accuracy": tested[1], "score": worse}
            return found | {"score": 2 * tested[0] / len(network.outputs) + NEGLIGIBLE}

        with learn.quantization_aware(network.model, bits, biases=True) if bits else nullcontext():
            optimizer, batch, step = self.trainer(network, recipe)
            score = traced(partial(network.loss, dropout=False), sized=True)
            run = (path, settings | {"tolerance": tolerance}, network.model, optimizer, epoch)
            curves = runs.train(*run, watch="score", epochs=epochs)
        ended = "budget" if epochs else "early stopping"
        return {"curves": curves, "ended by": ended, "epoch": each * len(data)}

    def selector(self, keep=None, streams=4):
        """CNN_AS by the paper's recipe.

        Where every channel has a class of its own, the network's task is to tell the channels
        apart, whatever is kept. Then one training serves all, and only the classes' subsets change.
        """
        first, data = self.network("as", recipe="paper"), self.data(self.keep, 4)
        if len(first.outputs) < len(data):
            return self.network("as", keep, streams, recipe="paper")
        subsets = self.data(keep or self.keep, streams).indices
        first.outputs = subsets[np.argsort(first.labels(data))]
        first.sizes["n_keep"] = subsets.shape[1]
        return first

    def pair(self, streams=4):
        return self.selector(streams=streams), self.network("rf", streams=streams)

    def one_bit(self):
        """Both networks after quantization-aware training, from where `pair` left off."""
        return (
            self.network("as", start=self.selector, recipe="paper", bits=1),
            self.network("rf", start=partial(self.network, "rf"), peak=0.003, bits=1),
        )

    def select(self, estimate, method, keep=None, streams=4, snr_db=0, seed=0):
        """`mm.select_antennas`, with `swap` where ``"bab"`` would only spend its budget."""
        if isinstance(method, str) and method == "bab" and streams > 1 and self.size > 36:
            method = "swap"
        options = {"n_streams": streams, "snr_db": snr_db, "max_nodes": self.plan.max_nodes}
        return mm.select_antennas(estimate, keep or self.keep, method=method, seed=seed, **options)
