"""The long experiments at a toy size: what they store, and that a kill loses nothing."""

import json

import numpy as np
import pytest

import mmbook as mm
from benchmarks.experiments import runs, twin_cnn, user_lenet
from mmbook import learn


def toy(folder, *words):
    return [*words, "--size", "toy", "--results", str(folder), "--checkpoints", str(folder / "ck")]


def killed_and_resumed(monkeypatch, main, arguments, after):
    """Stop ``main`` just after it has written so many checkpoints, and start it again."""
    shown = []

    def show(line, **_):
        shown.append(line)
        if len(shown) == after:
            raise KeyboardInterrupt

    monkeypatch.setattr(runs, "print", show, raising=False)
    with pytest.raises(KeyboardInterrupt):
        main(arguments)
    main(arguments)
    assert len({line.partition(":")[0] for line in shown}) == len(shown)  # No epoch ran twice.


def test_small_gains_do_not_restart_the_patience():
    assert runs.idle([3, 2, 1.999, 2.1, 1.998], 0.002) == 3
    assert runs.idle([3, 2, 1.999, 2.1, 1.99], 0.002) == 0


def test_the_lenet_run_ends_the_same_after_a_kill(tmp_path, monkeypatch):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    user_lenet.main(toy(whole))
    killed_and_resumed(monkeypatch, user_lenet.main, toy(broken, "--only", "clean"), after=2)
    a, b = (dict(np.load(folder / "user-lenet" / "clean.npz")) for folder in (whole, broken))
    first, second = (json.loads(str(x.pop("record"))) for x in (a, b))
    np.testing.assert_equal(a, b)
    for name in ("loss", "val_loss", "learning_rate"):
        np.testing.assert_allclose(first["curves"][name], second["curves"][name], rtol=1e-5)
    assert len(first["curves"]["loss"]) == 1 + first["settings"]["patience"] == 6
    assert first["settings"]["seeds"] and first["versions"]["keras"]
    assert np.load(whole / "user-lenet" / "three.npz")["0.7"].shape == (20, 3)
    monkeypatch.setitem(user_lenet.RECIPE, "patience", 6)
    with pytest.raises(SystemExit, match="was trained with"):
        user_lenet.main(toy(whole))


def test_the_experiments_estimates_are_the_librarys():
    H = mm.normalize(mm.user_channels(200, 10, 16, seed=0))
    x, rng = learn.LeNet.planes(H), np.random.default_rng(0)
    theirs = learn.LeNet.planes(mm.normalize(mm.mixed_estimate(H, 0.7, seed=1)))
    ours = user_lenet.estimated(x, (0.7,), rng)
    for other in (x, None):
        a, b = (np.mean(y * (y if other is None else other)) for y in (ours, theirs))
        assert a == pytest.approx(b, rel=0.02)


def test_the_twin_run_resumes_and_stores_its_curves(tmp_path, monkeypatch):
    figures = {name: twin_cnn.FIGURES[name] for name in ("headline", "equal_budget", "fig7a")}
    monkeypatch.setattr(twin_cnn, "FIGURES", figures)
    killed_and_resumed(monkeypatch, twin_cnn.main, toy(tmp_path), after=1)
    stored = json.loads((tmp_path / "twin-cnn-toy.json").read_text())
    assert stored["settings"]["seeds"] and stored["versions"]["tensorflow"]
    endings = {name.split()[1]: run["ended by"] for name, run in stored["runs"].items()}
    assert endings["as-4-4-end-bits=1-recipe=paper"] == endings["rf-4-4-end"] == "early stopping"
    assert list(endings.values()).count("budget") == 2
    assert {len(run["curves"]["val_loss"]) for run in stored["runs"].values()} == {2}
    assert stored["headline"]["seen"]["mo-altmin"][0] > stored["headline"]["seen"]["random"][0]
    assert np.isfinite(stored["fig7a"]["new"]["trained"]).all()

    twins = twin_cnn.Twins(twin_cnn.PLANS["toy"], tmp_path / "ck" / "twin-cnn-toy")
    first, other = twins.selector(), twins.selector(5, 1)
    assert len(first.outputs) == 8  # So the one network serves both, and a channel keeps its class.
    assert (other.outputs[first.labels(twins.data(4, 4))] == twins.data(5, 1).indices).all()


def test_a_size_past_the_memory_is_refused_before_any_work(tmp_path):
    with pytest.raises(SystemExit, match="GB of memory"):
        twin_cnn.main(toy(tmp_path, "--antennas", "4096"))
    assert not list(tmp_path.iterdir())
