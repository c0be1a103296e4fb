"""The selector, beamformer and denoiser: quality on new channels, odd input, training, files."""

import pickle
import subprocess
import sys

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mmbook as mm
from benchmarks.families import families
from mmbook import learn
from mmbook.beamforming.modes import strongest_modes
from mmbook.learn import __main__ as command
from mmbook.learn import network as base

H64 = mm.link_channels(60, 64, 64, seed=7001)
H16 = mm.link_channels(60, 16, 64, seed=7002)


@pytest.fixture(scope="module")
def selector():
    return learn.pretrained("antennas")


@pytest.fixture(scope="module")
def beamformer():
    return learn.pretrained("beamformer")


@pytest.fixture(scope="module")
def denoiser():
    return learn.pretrained("denoiser")


def select(H, method, n_keep=16, n_streams=4, snr_db=0):
    return mm.select_antennas(H, n_keep, n_streams=n_streams, snr_db=snr_db, method=method)


def design(H, method="coordinate", n_streams=4, n_rf=4, snr_db=0, **options):
    settings = {"n_streams": n_streams, "n_rf": n_rf, "snr_db": snr_db, "power": "equal"}
    return mm.design_link(H, method=method, **settings | options)


@pytest.mark.parametrize(("n_streams", "snr_db"), [(4, 0), (1, 0), (2, -20), (3, 20)])
def test_selector_closes_the_gap(selector, n_streams, snr_db):
    ours, low, high = (
        select(H64, method, 16, n_streams, snr_db).rate(H64).mean()
        for method in (selector, "random", "swap")
    )
    assert (ours - low) / (high - low) > 0.96


def test_selector_ignores_order_phase_and_scale(selector):
    rng = np.random.default_rng(0)
    order = rng.permutation(64)
    other = 1e-12 * H64[:, order] * np.exp(2j * np.pi * rng.random((64, 1)))
    moved = np.sort(order[select(other, selector, snr_db=240).indices])
    assert (moved == select(H64, selector).indices).all(axis=1).mean() > 0.9


def test_selector_leaves_out_dead_antennas(selector):
    H = H16.copy()
    H[:, ::2] = 0
    assert (select(H, selector, n_keep=8).indices % 2 == 1).all()


def test_learning_beats_the_same_structure_at_equal_steps(selector, beamformer):
    for run, network, H in ((select, selector, H64), (design, beamformer, H16)):
        gain = run(H, network).rate(H) - run(H, network.with_model(None)).rate(H)
        assert gain.mean() > 2 * gain.std() / np.sqrt(len(H))


def test_beamformer_nears_the_manifold_solver_at_any_scale(beamformer):
    rate = design(H16, beamformer).rate(H16)
    assert rate.mean() > 0.992 * design(H16, "mo-altmin").rate(H16).mean()
    tiny = 1e-12 * H16
    np.testing.assert_allclose(design(tiny, beamformer, snr_db=240).rate(tiny), rate, rtol=1e-3)


def uneven(*shape, axis):
    """Rayleigh channels whose antennas along one axis have gains spread by 6 dB."""
    rng = np.random.default_rng(7003)
    gains = 10 ** (6 / 20 * rng.normal(size=(shape[0], shape[axis])))
    H = rng.normal(size=(*shape, 2)).view(complex)[..., 0]
    return mm.normalize(H * np.expand_dims(gains, 3 - axis))


@pytest.mark.parametrize("options", [{}, {"power": "waterfill"}, {"phase_bits": 2}], ids=str)
def test_beamformer_never_falls_below_its_start_or_its_own_steps(beamformer, options):
    """Its own steps are all that the first release ran, so its saved networks do as well."""
    wild, start = learn.pretrained("beamformer"), beamformer.with_model(None)
    wild.model.set_weights([3 * w for w in wild.model.get_weights()])
    start.n_steps = 0

    def own_steps(H, problem):
        U, power, V = strongest_modes(H, 4)
        inputs = (beamformer._inputs(F, power * problem.snr / 4, 4) for F in (V, U))
        f_rf, w_rf = (beamformer.run(*x).numpy().astype(complex) for x in inputs)
        return problem.tx.project(f_rf), problem.rx.project(w_rf)

    kinds = families(3, 7003) | {"rows": uneven(6, 32, 64, axis=1), "80": uneven(6, 8, 80, axis=2)}
    for name, H in kinds.items():
        ours, untamed, first, own = (
            design(H, method, snr_db=10, **options).rate(H)
            for method in (beamformer, wild, start, own_steps)
        )
        assert (np.minimum(ours, untamed) >= first - 1e-4).all(), name
        assert (ours >= own - 1e-4).all(), name


@pytest.mark.parametrize("shape, axis", [((32, 64), 1), ((8, 80), 2), ((80, 8), 1)])
def test_beamformer_beats_phase_on_uneven_arrays(beamformer, shape, axis):
    H = uneven(20, *shape, axis=axis)
    ours, phase = (design(H, method, snr_db=10).rate(H) for method in (beamformer, "phase"))
    assert (ours >= phase - 1e-4).all() and ours.mean() > 1.02 * phase.mean()


def test_selector_follows_water_filling(selector):
    link = {"n_streams": 4, "snr_db": -20, "power": "waterfill"}
    ours, strongest = (mm.select_antennas(H64, 8, method=m, **link) for m in (selector, "norm"))
    assert ours.rate(H64).mean() > strongest.rate(H64).mean()


def test_networks_serve_one_subcarrier_and_refuse_bands_and_subarrays(selector, beamformer):
    H = H16[:4]
    one, two = (mm.Wideband(np.stack([H] * n, axis=1)) for n in (1, 2))
    assert (select(one, selector, 8).indices == select(H, selector, 8).indices).all()
    np.testing.assert_allclose(design(one, beamformer).rate(one), design(H, beamformer).rate(H))
    with pytest.raises(ValueError, match="antenna network cannot serve a Wideband"):
        select(two, selector, 8)
    with pytest.raises(ValueError, match="beamformer network cannot serve a Wideband"):
        design(two, beamformer)
    with pytest.raises(ValueError, match="beamformer network serves only wiring"):
        design(H, beamformer, wiring="subarray")


@pytest.mark.parametrize(("n_streams", "n_rf"), [(1, 2), (1, 4), (2, 4), (3, 7)])
def test_two_chains_a_stream_give_the_digital_rate(beamformer, n_streams, n_rf):
    digital = mm.digital_rate(H16, n_streams=n_streams, snr_db=0)
    np.testing.assert_allclose(design(H16, beamformer, n_streams, n_rf).rate(H16), digital, 1e-3)


@settings(max_examples=120)
@given(
    n_rx=st.integers(1, 20),
    n_tx=st.integers(1, 20),
    kind=st.sampled_from(["plain", "rank one", "dead rows", "ones", "identity", "uneven"]),
    scale_db=st.sampled_from([-240, 0, 100]),
    snr_db=st.sampled_from([-60, -20, 20, 90]),
    data=st.data(),
)
def test_odd_channels_get_sound_results(
    selector, beamformer, denoiser, n_rx, n_tx, kind, scale_db, snr_db, data
):
    H = mm.link_channels(3, n_rx, n_tx, seed=n_rx * n_tx)
    H = {
        "plain": H,
        "rank one": H[:, :, :1] * H[:, :1],
        "dead rows": H * (np.arange(n_rx) % 3 == 0)[:, None],
        "ones": np.ones_like(H),
        "identity": np.eye(n_rx, n_tx) + 0 * H,
        "uneven": H * np.geomspace(1, 1e-9, n_rx)[:, None],
    }[kind] * 10 ** (scale_db / 20)
    H[1] = 0
    n_keep = data.draw(st.integers(1, n_rx))
    n_streams = data.draw(st.integers(1, min(n_keep, n_tx, 6)))
    n_rf = [data.draw(st.integers(n_streams, n)) for n in (n_tx, n_keep)]
    common = {"n_streams": n_streams, "snr_db": snr_db - scale_db}
    kept, best = (
        mm.select_antennas(H, n_keep, method=m, **common).rate(H) for m in (selector, "swap")
    )
    assert kept.sum() >= 0.6 * best.sum()
    ours, phase = (
        mm.design_link(H, n_rf=n_rf, n_antennas=n_keep, method=m, **common).rate(H)
        for m in (beamformer, "phase")
    )
    assert ours[1] == 0
    assert ours.sum() >= 0.8 * phase.sum()
    clean = denoiser(H, snr_db)
    assert np.isfinite(clean).all()
    assert not clean[1].any()


@pytest.mark.parametrize("shape", [(16, 64), (64, 9), (128, 144)])
@pytest.mark.parametrize("n_rays", [1, 5])
def test_strongest_modes_match_the_svd(shape, n_rays):
    H = 1e-12 * mm.link_channels(3, *shape, n_clusters=n_rays, n_rays=n_rays, seed=5)
    U, gains, V = strongest_modes(H, 4)
    left, sigma, right = np.linalg.svd(H, full_matrices=False)
    best = left[..., :4] * sigma[:, None, :4] @ right[:, :4]
    assert np.linalg.norm(U * np.sqrt(gains) @ V.conj().mT - best) < 1e-3 * np.linalg.norm(best)


def test_blocks_do_not_change_results(selector, beamformer, denoiser, monkeypatch):
    def results():
        H = H16[:5]
        return select(H, selector, 8).indices, design(H, beamformer).rate(H), denoiser(H, 0)

    whole = results()
    monkeypatch.setattr("mmbook._parallel.BLOCK_ENTRIES", 1)
    for a, b in zip(whole, results(), strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3)


def test_denoiser_wins_rate_back_and_spares_good_estimates(denoiser):
    noisy = mm.noisy_estimate(H16, -5, seed=1)
    raw, ours, truth = (design(x).rate(H16).mean() for x in (noisy, denoiser(noisy, -5), H16))
    assert (ours - raw) / (truth - raw) > 0.6
    for csi_snr_db in (20, 40, 80):
        noisy = mm.noisy_estimate(H16, csi_snr_db, seed=1)
        before, after = (np.linalg.norm(x - H16) for x in (noisy, denoiser(noisy, csi_snr_db)))
        assert after < (0.9 if csi_snr_db == 20 else 1.02) * before
    np.testing.assert_allclose(denoiser(H16, 600), H16, atol=1e-4)


def test_denoiser_follows_the_array_and_the_scale(denoiser):
    noisy, order = mm.noisy_estimate(H16[0], 0, seed=1), np.random.default_rng(0).permutation(16)
    shuffled = denoiser(1e-12 * noisy[order], 0, rx_array=mm.planar_array(16)[order])
    np.testing.assert_allclose(1e12 * shuffled, denoiser(noisy, 0)[order], atol=1e-3)
    assert denoiser(H16[:0], 0).shape == (0, 16, 64)


def test_denoiser_refuses_what_it_cannot_do(denoiser):
    grid = mm.planar_array(16)
    for array in (mm.planar_array(25)[:23][np.r_[:15, 22]], grid**2, grid[np.r_[0, :15]]):
        with pytest.raises(ValueError, match="rx_array must fill"):
            denoiser(H16, 0, rx_array=array)
    with pytest.raises(ValueError, match="csi_snr_db"):
        denoiser(H16, np.nan)
    with pytest.raises(ValueError, match="limit"):
        denoiser(np.ones((1, 2048)), 0)


@pytest.mark.parametrize("cls", [learn.AntennaSelector, learn.Beamformer, learn.Denoiser])
def test_training_on_raw_channels_with_outages_lowers_the_loss(cls, capsys):
    H = mm.link_channels(40, 16, 16, seed=3) * np.geomspace(1e-12, 1e-4, 40)[:, None, None]
    H[::4] = 0
    network, rng = cls(), np.random.default_rng(0)
    new = mm.normalize(mm.link_channels(32, 16, 16, seed=4))
    examples = [x for _ in range(4) for x in network.examples(new, rng)]
    loss = base.traced(network.loss)
    before = np.mean([loss(*x) for x in examples])
    assert np.isfinite(network.fit(H, steps=60, learning_rate=5e-3)).all()
    assert np.mean([loss(*x) for x in examples]) < before - 0.02 * abs(before)
    assert "60/60" in capsys.readouterr().err


def test_bad_training_input_is_refused_and_changes_nothing(selector):
    before = selector.model.get_weights()
    for message, H, extra in (
        ("outage", 0 * H16, {}),
        ("NaN", np.nan * H16, {}),
        ("n_keep", H16, {"n_keep": 16}),
        ("steps", H16, {"steps": 0}),
        ("bits", H16, {"bits": 9}),
    ):
        with pytest.raises(ValueError, match=message):
            selector.fit(H, **extra)
    np.testing.assert_equal(selector.model.get_weights(), before)


def test_a_saved_network_gives_the_same_result_in_a_new_process(tmp_path):
    network = learn.pretrained("denoiser")
    network.n_steps = 3
    network.model.set_weights([0.9 * w for w in network.model.get_weights()])
    network.save(tmp_path / "mine.mmnn")
    np.save(tmp_path / "H.npy", H16[:2])
    script = (
        "import numpy as np; from mmbook import learn; "
        "np.save('out.npy', learn.load('mine.mmnn')(np.load('H.npy'), 0))"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), network(H16[:2], 0), atol=1e-5)


def test_a_used_network_can_be_sent_to_a_worker(denoiser):
    clean = denoiser(H16[0], 0)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(denoiser))(H16[0], 0), clean, atol=1e-5)


def test_wrong_names_and_files_are_refused(selector, tmp_path):
    path = tmp_path / "model.mmnn"
    with pytest.raises(ValueError, match="name must be one of"):
        learn.pretrained("antenna")
    with pytest.raises(ValueError, match="bits"):
        learn.pretrained("antennas", bits=3)
    other = keras.Sequential([keras.Input((31,)), keras.layers.Dense(9)])
    with pytest.raises(ValueError, match="only a Keras model can be saved"):
        selector.with_model(None).save(path)
    learn.write_model(path, other.get_weights(), {"kind": "antennas"})
    with pytest.raises(ValueError, match="does not hold the layers"):
        learn.load(path)


@pytest.mark.parametrize("name", ["antennas", "beamformer", "denoiser", "estimator"])
@pytest.mark.parametrize("bits", [1, 2, 4, 8])
def test_shipped_kernels_have_their_stated_levels(name, bits):
    for kernel in learn.pretrained(name, bits).model.get_weights()[::2]:
        assert 2 ** (bits - 1) / 4 < len(np.unique(kernel)) <= 2**bits


def test_the_retraining_command_writes_loadable_files(tmp_path, monkeypatch):
    monkeypatch.setitem(command.RECIPES, "denoiser", (3, 1e-3))
    monkeypatch.setattr(sys, "argv", ["", "denoiser", "--out", str(tmp_path), "--bits", "1"])
    command.main()
    assert learn.load(tmp_path / "denoiser.mmnn").kind == "denoiser"
    assert len(np.unique(learn.load(tmp_path / "denoiser-1bit.mmnn").model.get_weights()[0])) == 2
