"""Train Elbir and Mishra's twin CNN, and store its figures in ``data/results/``.

--size 64   16 of 64×64, as in the paper's Fig. 3, for twin-cnn.json. Networks train until early
            stopping, CNN_AS by the paper's recipe. Allow three hours of one core.
--size 256  16 of 256×256, as in its Figs. 4 to 7, for twin-cnn-256.json. CNN_AS has two billion
            weights: this needs a GPU and a host with over 50 GB each.

Labels, networks and figures are kept under ``build/``, and training writes a checkpoint every 8,000
samples. After a kill, the same command goes on from there. The stored file is written once every
figure is done. Name figures to make only those, or give --check to take one step and stop.

Every entry is ``[means, half-widths of their 95% intervals]``. Channels are ``"seen"``, the paper's
protocol of fresh noisy copies of the training channels, or ``"new"``. Every method designs on the
noisy copy and is scored on the clean channel. ``"runs"`` has each network's learning curves.
"""

import json
import math
import multiprocessing
import os
import time
from contextlib import nullcontext
from dataclasses import asdict, replace
from functools import lru_cache, partial
from unittest import mock

import numpy as np

import mmbook as mm
from benchmarks.experiments import runs
from benchmarks.experiments.twins import PAPER_COPIES, SEEDS, Plan, Twins
from mmbook import datasets, learn
from mmbook.files.disk import atomic
from mmbook.learn.published import Published
from mmbook.learn.twin import twin_weights
from mmbook.study.statistics import interval

PLANS = {
    "64": Plan(64, 16, max_nodes=2000),
    "256": Plan(256, 16, max_nodes=2000, at_once=100),
    "toy": Plan(8, 4, 8, 8, 16, 1e-4, patience=1, tolerance={"cnn_as": 0.9, "cnn_rf": 0.9}),
}
SNRS, BITS = [-20, -10, 0, 10, 20], list(range(1, 9))
CLASSICAL = ("mo-altmin", "sohrabi", "wang", "somp")
TEST_DB = 20


def summary(samples):
    samples = np.asarray(samples, float)
    return [np.round(x, 6).tolist() for x in (samples.mean(axis=-1), interval(samples))]


def random_phases(H, problem):
    """The floor: a label vector drawn without looking at the channel."""
    _, rows, n_tx = H.shape
    size = 4 * (n_tx + rows) + 16 * problem.n_streams
    z = np.random.default_rng(0).uniform(-np.pi, np.pi, (len(H), size))
    return datasets.decode(z, n_tx=n_tx, n_antennas=rows, n_streams=problem.n_streams, n_rf=4)


def noisy(H, csi_snr_db=TEST_DB):
    return mm.noisy_estimate(H, csi_snr_db, per="element", seed=SEEDS["test noise"])


def link(twins, estimate, selection, method, streams=4, snr_db=0, keep=None):
    sizes = {"n_streams": streams, "n_rf": 4, "n_antennas": keep or twins.keep, "snr_db": snr_db}
    if isinstance(selection, str) and selection == "bab":
        selection = twins.select(estimate, "bab", keep, streams, snr_db).indices
    return mm.design_link(estimate, **sizes, selection=selection, method=method)


def links(twins, estimate, networks, streams=4, snr_db=0, classical=CLASSICAL):
    """The networks' designs, the classical ones on the best antennas, and the floor."""
    best = twins.select(estimate, "bab", None, streams, snr_db).indices
    methods = networks | {name: (best, name) for name in classical}
    methods["random"] = ("random", random_phases)
    return {k: link(twins, estimate, *pair, streams, snr_db) for k, pair in methods.items()}


def rates(twins, H, networks, csi_snr_db=TEST_DB, **options):
    designs = links(twins, noisy(H, csi_snr_db), networks, **options)
    return {name: design.rate(H) for name, design in designs.items()}


def sweep(values, point):
    """Curves from ``point(protocol, value)``, which gives each method's score on each channel."""
    curves, protocols = {"x": list(values)}, ("seen", "new")
    found = [[point(protocol, value) for protocol in protocols] for value in values]
    for protocol, points in zip(protocols, zip(*found, strict=True), strict=True):
        curves[protocol] = {name: summary([p[name] for p in points]) for name in points[0]}
    return curves


def error(network, data, csi_snr_db=TEST_DB):
    """CNN_RF's squared error on the label's antennas. Outputting zeros would score 1."""
    kept = np.take_along_axis(noisy(data.channels, csi_snr_db), data.indices[:, :, None], axis=1)
    return np.mean((network.predict(kept) - network.labels(data)) ** 2, axis=1)


def selection(twins, network, data, csi_snr_db=TEST_DB, others=()):
    """Whether CNN_AS finds the best subset, and the share of the gap that each method closes."""
    H, (_, keep), streams = data.channels, data.indices.shape, data.settings["n_streams"]
    estimate = noisy(H, csi_snr_db)

    def select(method, seed=0):
        return twins.select(estimate, method, keep, streams, seed=seed)

    floor = np.mean([select("random", seed).rate(H) for seed in range(20)], axis=0)
    gap = np.mean(select(data.indices).rate(H) - floor)
    chosen = {"cnn": select(network)} | {name: select(name) for name in others}
    scores = {name: (choice.rate(H) - floor) / gap for name, choice in chosen.items()}
    return scores | {"accuracy": (chosen["cnn"].indices == data.indices).all(axis=1)}


def headline(twins):
    pair, others = twins.pair(), ("norm", "greedy")

    def point(protocol, _):
        data = twins.data(twins.keep, 4, protocol)
        scores = selection(twins, pair[0], data, others=others)
        found = rates(twins, data.channels, {"cnn": pair}, classical=("mo-altmin", "somp", "phase"))
        return {f"gap {k}": v for k, v in scores.items()} | found

    facts = {"classes": len(pair[0].outputs), "weights": [n.model.count_params() for n in pair]}
    return sweep([0], point) | facts | {"proved": twins.data(twins.keep, 4).proved.mean()}


def fig3b(twins):
    half = max(4, twins.keep // 2)
    pairs = {
        half: (twins.selector(half), twins.network("rf", half)),
        twins.keep: twins.pair(),
    }

    def point(protocol, level):
        scores = {}
        for keep, (selector, beamformer) in pairs.items():
            data = twins.data(keep, 4, protocol)
            scores[f"accuracy {keep}"] = selection(twins, selector, data, level)["accuracy"]
            scores[f"error {keep}"] = error(beamformer, data, level)
        return scores

    return sweep([-10, -5, 0, 5, 10, 20, 30], point)


def fig3c(twins):
    networks = {"cnn": twins.pair()}
    return sweep([3, 4, 5, 6], lambda p, n: rates(twins, twins.channels(p)[n - 3 :: 4], networks))


def fig3d(twins):
    """The seen channels keep their centres and gains; only the rays' offsets are scaled."""
    networks = {"cnn": twins.pair()}
    return sweep(
        [1, 3, 4, 5, 6, 7, 10, 15],
        lambda p, spread: rates(twins, twins.channels(p, spread_deg=spread)[1::4], networks),
    )


def _selectors(twins, protocol, keep, snr_db):
    H = twins.channels(protocol)[:100]
    methods = {name: (name, "mo-altmin", keep) for name in ("bab", "greedy", "random")}
    methods["cnn"] = twins.selector(keep, 1), "mo-altmin", keep
    methods["switches"] = "norm", "switches", 4
    methods["full"] = "norm", "mo-altmin", twins.size
    return {
        name: link(twins, noisy(H), chooser, method, 1, snr_db, rows).rate(H)
        for name, (chooser, method, rows) in methods.items()
    } | {"digital": mm.digital_rate(H, n_streams=1, snr_db=snr_db)}


def fig4a(twins):
    return sweep(SNRS, lambda p, snr: _selectors(twins, p, twins.keep, snr))


def fig4b(twins):
    return sweep(
        [max(4, twins.keep * n // 2) for n in (1, 2, 3)], lambda p, n: _selectors(twins, p, n, 10)
    )


def _cnn_and_mlp(twins, streams):
    pair = twins.pair(streams)
    return {"cnn": pair, "mlp": (pair[0], twins.network("mlp", streams=streams))}


def _fig5(twins, streams):
    networks = _cnn_and_mlp(twins, streams)
    return sweep(
        SNRS,
        lambda p, snr: rates(twins, twins.channels(p)[:100], networks, streams=streams, snr_db=snr),
    )


def fig5a(twins):
    """Also, apart, the channels whose label has nearly parallel analog columns."""
    twins = twins.small(16)
    data = twins.data(twins.keep, 1)
    f_rf, _, w_rf, _ = datasets.decode(
        data.z, n_tx=twins.size, n_antennas=twins.keep, n_streams=1, n_rf=4
    )
    odd = np.maximum(np.linalg.cond(f_rf), np.linalg.cond(w_rf)) > 30
    kept = link(twins, noisy(data.channels), *twins.pair(1), 1).rate(data.channels) / data.rate
    parallel = {"share": odd.mean(), "kept": kept[odd].mean(), "others": kept[~odd].mean()}
    return _fig5(twins, 1) | {"parallel": parallel}


def fig5b(twins):
    return _fig5(twins, 4)


def fig6(twins):
    networks = _cnn_and_mlp(twins, 4)
    return sweep(
        [-10, -5, 0, 5, 10, 20, 30],
        lambda p, level: rates(twins, twins.channels(p)[:100], networks, level, snr_db=10),
    )


def _rounded(twins, bits):
    pair = twins.pair()
    for network in pair:
        learn.quantize(network.model, bits, biases=True)
    return pair


def fig7a(twins):
    binary = twins.pair()
    for network in binary:
        network.model.set_weights([w > 0 for w in network.model.get_weights()])
    networks = {"float": twins.pair(), "zero-one": binary, "rounded": _rounded(twins, 1)}
    networks["trained"] = twins.one_bit()
    options = {"classical": ("mo-altmin", "somp")}
    return sweep(
        SNRS, lambda p, snr: rates(twins, twins.channels(p)[:100], networks, snr_db=snr, **options)
    )


def fig7b(twins):
    exact, trained = twins.pair(), twins.one_bit()
    rounded = lru_cache(1)(partial(_rounded, twins))

    def point(protocol, bits):
        pair = rounded(bits)
        networks = {"float": exact, "both": pair, "selector": (pair[0], exact[1])}
        H = twins.channels(protocol)[:200]
        return rates(twins, H, networks | {"trained": trained}, classical=("somp",))

    return sweep(BITS, point)


def table1(twins):
    small = twins.small(16)

    def point(protocol, streams):
        H, scores = small.channels(protocol)[:100], {}
        for name, design in links(small, noisy(H), {"cnn": small.pair(streams)}, streams).items():
            gammas = (*design.distance(H), *design.distance(H, aligned=True))
            keys = (f"{name} {end}" for end in ("F", "W", "F aligned", "W aligned"))
            scores |= dict(zip(keys, gammas, strict=True))
        return scores

    return sweep([1, 2, 3], point)


def table2(_):
    """`times`, in a process without oneDNN, which helps training but is very slow on one sample."""
    with mock.patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS="0"):
        pool = multiprocessing.get_context("spawn").Pool(1, runs.limit_threads, [1])
    with pool:
        return pool.apply(times)


def times():
    """Median CPU milliseconds for one link at the paper's sizes. Time needs no training."""

    def milliseconds(H, **options):
        spent = []
        for channel in H:
            began = time.process_time()
            mm.design_link(channel, n_streams=4, n_rf=4, snr_db=0, **options)
            spent.append(time.process_time() - began)
        return float(np.median(spent[1:]) * 1e3)

    rows = []
    for n_tx in (32, 128, 256):
        H = mm.link_channels(8, n_rx=64, n_tx=n_tx, seed=4)
        for keep in (8, 16):
            data = datasets.label_links(H, n_antennas=keep, n_streams=4, snr_db=0)
            methods = {"cnn_rf": learn.TwinBeamformer(data)} | {name: name for name in CLASSICAL}
            row = {name: milliseconds(H[:, :keep], method=m) for name, m in methods.items()}
            fits = twin_weights(64, n_tx, len(H)) < 3e8 and keep == 16
            for name in ("swap", "cnn_as")[: 1 + fits]:
                chooser = learn.TwinSelector(data) if name == "cnn_as" else name
                row[name] = milliseconds(H, n_antennas=keep, selection=chooser, method="phase")
            rows.append({"n_tx": n_tx, "keep": keep, **row})
    return rows


def fig3a(twins):
    small = twins.small()

    def point(protocol, copies):
        network = small.network("rf", copies=copies)
        return {"error": error(network, small.data(small.keep, 4, protocol))}

    return sweep([1, 4, 20, 200], point)


def _small_scores(small, protocol, selector, beamformer):
    data = small.data(small.keep, 4, protocol)[: small.plan.n_new]
    scores = selection(small, selector, data, others=("norm", "greedy"))
    networks = {"cnn": (data.indices, beamformer)}
    found = rates(small, data.channels, networks, classical=("mo-altmin",))
    floor = link(small, data.channels, data.indices, random_phases).rate(data.channels)
    scores = {f"gap {name}": score for name, score in scores.items()}
    return scores | found | {"random": floor, "error": error(beamformer, data)}


def channels(twins):
    """More distinct channels, at the same number of training samples."""
    sets = {n * twins.plan.n_channels: twins.small(8, n) for n in (1, 10, 100)}

    def point(protocol, n):
        pair = sets[n].network("as", samples=240_000), sets[n].network("rf", samples=160_000)
        return _small_scores(sets[n], protocol, *pair)

    return sweep(sets, point)


def recipes(twins):
    """CNN_RF by the paper's recipe for all its 50 epochs, which only a small array can afford."""
    small = twins.small()
    whole = {"recipe": "paper", "samples": 50 * PAPER_COPIES * small.plan.n_channels}
    networks = {"paper": small.network("rf", **whole), "fast": small.network("rf")}
    return sweep(networks, lambda p, k: _small_scores(small, p, small.selector(), networks[k]))


def equal_budget(twins):
    """CNN_RF and the MLP by the paper's recipe, on as many samples as the fast one took."""
    networks, diverged = {}, []
    for kind in ("rf", "mlp"):
        networks[f"{kind} fast"] = twins.network(kind)
        fast = twins.records[f"{twins.name} {twins.label(kind)}"]
        epochs = len(fast["curves"]["loss"])
        try:
            networks[f"{kind} paper"] = twins.network(kind, recipe="paper", epochs=epochs)
        except runs.Diverged as reason:  # That is a result, and must not hold up the other figures.
            diverged.append(str(reason))

    def point(protocol, _):
        data = twins.data(twins.keep, 4, protocol)
        pairs = {name: (data.indices, network) for name, network in networks.items()}
        errors = {f"error {name}": error(network, data) for name, network in networks.items()}
        return rates(twins, data.channels, pairs, classical=("mo-altmin",)) | errors

    return sweep([0], point) | {"diverged": diverged}


FIGURES = {
    figure.__name__: figure
    for figure in (
        *(headline, fig5b, equal_budget, fig3c, fig3d, fig7a, fig7b, fig6, fig4a, fig4b, fig5a),
        *(fig3b, table1, channels, fig3a, recipes, table2),
    )
}


TRAININGS = {
    "as": [("paper", None), ("paper", 1)],
    "rf": [("fast", None), ("paper", None), ("fast", 1)],
    "mlp": [("fast", None), ("paper", None)],
}


def check(twins, kinds):
    """Build each network, and take a step of each training that the figures ask of it."""
    data = twins.data(twins.keep, 4)
    for kind in kinds:
        network = twins.untrained(kind, data)
        for recipe, bits in TRAININGS[kind]:
            before, began = network.model.layers[-1].kernel.numpy(), time.process_time()
            aware = bits and learn.quantization_aware(network.model, bits, biases=True)
            with aware or nullcontext():
                optimizer, batch, step = twins.trainer(network, recipe)
                examples = network.examples(data, batch, copies=500, seed=0)
                parts = optimizer.gradient_accumulation_steps or 1
                losses = [float(step(*next(examples))[0]) for _ in range(parts)]
                moved = abs(network.model.layers[-1].kernel.numpy() - before).max()
            if not (np.isfinite(losses).all() and 0 < moved < np.inf):
                raise SystemExit(f"{kind} took no step by the {recipe} recipe: losses {losses}")
            print(
                f"{kind}, {network.model.count_params():,} weights, {recipe} recipe, {bits or 32} "
                f"bits: a step of {batch * parts} samples, loss {np.mean(losses):.4g}, "
                f"{time.process_time() - began:.0f} s of CPU with its compilation",
                flush=True,
            )


def write(path, results):
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic(path) as file:
        file.write(json.dumps(results).encode())


def run(twins, figures, target):
    """Make the figures that are not yet done, and write ``target`` if that leaves none."""
    settings = asdict(twins.plan) | {"version": 3, "seeds": SEEDS, "test_csi_snr_db": TEST_DB}
    draft, results = twins.folder / "figures.json", {"settings": settings, "runs": {}}
    if draft.exists() and (results := json.loads(draft.read_text()))["settings"] != settings:
        raise SystemExit(f"{draft} was made with other settings; delete its folder first")
    for name in (name for name in figures if name not in results):
        results[name] = FIGURES[name](twins)
        results |= {"runs": results["runs"] | twins.records, "versions": runs.versions()}
        write(draft, results)
        print(f"{name} is in {draft}, after {time.process_time():.0f} s of CPU", flush=True)
    if set(FIGURES) <= set(results):
        write(target, results)


def main(arguments=None):
    parser = runs.parser(__doc__)
    parser.add_argument("figures", nargs="*", help=f"any of {', '.join(FIGURES)}; default: all")
    parser.add_argument("--size", choices=PLANS, default="64")
    parser.add_argument("--antennas", type=int, help="another array, with that size's training")
    parser.add_argument("--check", nargs="*", choices=TRAININGS, help="default: all")
    options = parser.parse_args(arguments)
    if unknown := set(options.figures) - set(FIGURES):
        parser.error(f"no figure named {', '.join(unknown)}; choose from {', '.join(FIGURES)}")
    plan = PLANS[options.size]
    name = f"twin-cnn-{options.size}" + (f"-at-{options.antennas}" if options.antennas else "")
    twins = Twins(replace(plan, size=options.antennas or plan.size), options.checkpoints / name)
    kinds = options.check or TRAININGS
    for kind in kinds:
        twins.require_memory(kind)
    runs.limit_threads(options.threads)
    with mock.patch.object(Published, "max_weights", math.inf):
        if options.check is not None:
            return check(twins, kinds)
        target = options.results / f"{'twin-cnn' if name == 'twin-cnn-64' else name}.json"
        run(twins, options.figures or FIGURES, target)


if __name__ == "__main__":
    main()
