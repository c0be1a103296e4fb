"""The estimator against the classical methods, on odd input, and exported whole."""

import subprocess
import sys

import numpy as np
import pytest
from awkward import LINES, error_db, family, rate

import mmbook as mm
from mmbook import learn
from mmbook.channel.rays import complex_normal

H = mm.normalize(mm.link_channels(16, 16, 64, seed=8200))
SMALL = mm.link_channels(24, 8, 16, seed=8201)
RUNNER = """
import sys; sys.modules.update(tensorflow=None, keras=None, mmbook=None, scipy=None, numba=None)
import numpy as np
from ai_edge_litert.interpreter import Interpreter
lite, found = Interpreter("net.tflite"), []
lite.allocate_tensors()
for x in np.load("in.npy").astype(np.complex64):
    lite.set_tensor(lite.get_input_details()[0]["index"], x[None, ..., None].view(np.float32))
    lite.invoke()
    found.append(lite.get_tensor(lite.get_output_details()[0]["index"])[0] @ [1, 1j])
np.save("out.npy", found)
"""


@pytest.fixture(scope="module")
def network():
    return learn.pretrained("estimator")


def sound(H, n_slots=64, n_rf=4, snr_db=0, **settings):
    return mm.sound(H, n_slots=n_slots, n_rf=n_rf, snr_db=snr_db, seed=0, **settings)


def test_it_beats_every_classical_method_and_its_own_structure(network):
    pilots = sound(H)
    ours, *others = (
        mm.estimate_channel(pilots, m) for m in (network, "omp", "sbl", network.with_model(None))
    )
    assert rate("", ours, H, 0).mean() > 0.89 * rate("", H, H, 0).mean()
    for other in others:
        assert rate("", ours, H, 0).mean() > rate("", other, H, 0).mean()
        assert error_db(ours, H) < error_db(other, H) - 0.5


def test_strong_pilots_leave_no_floor_and_a_link_ignores_its_batch(network):
    truth = H[:3] * [[[1]], [[0.3]], [[0.1]]]
    pilots = sound(truth, 128, snr_db=20)
    estimate, alone = network(pilots), network(mm.Pilots(pilots.f, pilots.w, pilots.y[1], 20))
    assert error_db(estimate[0], truth[0]) < -20
    assert error_db(alone, estimate[1]) < -50


@pytest.mark.parametrize("case", [(32, 4, 10), (64, 4, 0)])
@pytest.mark.parametrize("name", ["rayleigh", "uncalibrated", "rician", "users, rich"])
def test_it_falls_back_to_least_squares(network, name, case):
    truth = family(name, 16)
    pilots = sound(truth, *case)
    ours, ls = (rate(name, mm.estimate_channel(pilots, m), truth, 0) for m in (network, "ls"))
    assert ours.mean() > 0.99 * ls.mean()


@pytest.mark.parametrize(
    ("truth", "settings", "arrays"),
    [
        (H[:4], {"wiring": "subarray", "phase_bits": 1}, {}),
        (H[:4], {"wiring": "switches"}, {}),
        (family("one path, lines", 4), {}, LINES),
        (family("users", 4), {"n_slots": 48, "n_rf": 6, "snr_db": 10}, {}),
        (family("users", 2)[..., None, :], {"n_slots": 48, "n_rf": 1, "snr_db": 10}, {}),
        (mm.link_channels(2, 36, 100, seed=1), {"n_slots": 100, "n_rf": 6}, {}),
    ],
)
def test_one_set_of_weights_serves_other_radios(network, truth, settings, arrays):
    assert error_db(mm.estimate_channel(sound(truth, **settings), network, **arrays), truth) < -4


def test_beams_of_any_norm_and_overlap_at_any_scale(network):
    rng = np.random.default_rng(0)
    f, w = complex_normal(rng, (24, 16)) / 4, complex_normal(rng, (24, 8, 3))
    w[..., 2] += 5 * w[..., 0]
    arriving = (SMALL @ f.T).mT + 0.1 * complex_normal(rng, (24, 24, 8))
    y = np.einsum("bmi,mic->bmc", arriving, w.conj())
    estimate = network(mm.Pilots(f, w, y, 20))
    assert error_db(estimate, SMALL) < -12
    assert error_db(1e20 * network(mm.Pilots(1e5 * f, w, 1e-15 * y, 320)), estimate) < -40


@pytest.mark.parametrize("snr_db", [-100, 40, 600])
@pytest.mark.parametrize(("n_rx", "n_tx", "n_slots"), [(1, 1, 1), (3, 5, 1), (2, 7, 40)])
def test_odd_sizes_levels_and_outages(network, n_rx, n_tx, n_slots, snr_db):
    truth = mm.link_channels(3, n_rx, n_tx, seed=2)
    pilots = sound(truth, n_slots, 1, snr_db)
    estimate = network(mm.Pilots(pilots.f, pilots.w, pilots.y * [[[1]], [[0]], [[1]]], snr_db))
    assert np.isfinite(estimate).all()
    assert estimate.any(axis=(1, 2)).tolist() == [True, False, True]
    assert n_slots < 40 or snr_db < 0 or error_db(estimate[::2], truth[::2]) < -30


def test_a_band_is_pooled_and_its_guards_stay_zero(network):
    B = mm.link_channels(3, 8, 16, band=mm.Band(28e9, 400e6, 16), seed=3)
    pilots = sound(B, 16)
    y = pilots.y.values * (np.arange(16) > 0)[:, None, None]
    pooled, alone = (network(mm.Pilots(pilots.f, pilots.w, x, 0)) for x in (mm.Wideband(y), y))
    assert not pooled.values[:, 0].any()
    assert error_db(pooled, B) < error_db(alone, B) - 1


def test_what_it_cannot_do_is_refused(network, tmp_path):
    pilots, path = sound(SMALL, 8), tmp_path / "net.tflite"
    with pytest.raises(ValueError, match="tx_array must fill"):
        mm.estimate_channel(pilots, network, tx_array=mm.planar_array(16) ** 2)
    with pytest.raises(ValueError, match=r"takes mm\.Pilots"):
        network(SMALL)
    with pytest.raises(ValueError, match=r"takes mm\.Pilots"):
        learn.export_litert(network, path, SMALL)
    with pytest.raises(ValueError, match="not a Wideband"):
        learn.export_litert(network, path, sound(mm.Wideband(SMALL), 8))
    with pytest.raises(ValueError, match="only the estimator and the denoiser"):
        learn.export_litert(learn.pretrained("antennas"), path, SMALL)
    assert not path.exists()


def test_training_lowers_the_error():
    network, pilots = learn.Estimator(), sound(SMALL, 16)
    network.n_steps = 3
    before = error_db(network(pilots), SMALL)
    training, settings = mm.link_channels(100, 8, 16, seed=4), {"n_slots": 16, "n_rf": 4}
    network.fit(training, **settings, snr_db=0, steps=40, learning_rate=0.01, progress=False)
    assert error_db(network(pilots), SMALL) < before - 0.3


@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.parametrize("name", ["estimator", "denoiser"])
def test_the_whole_graph_runs_with_numpy_and_litert_alone(name, int8, tmp_path):
    network, truth = learn.pretrained(name), 1e-6 * SMALL
    if name == "estimator":
        wiring = ("full", np.tri(8, 4) > 0)  # Beams that overlap.
        example, given = (sound(x, 16, 4, 125, wiring=wiring) for x in (truth[:8], truth[8:]))
        arguments, expected, given = (example,), network(given), given.y
    else:
        noisy = mm.noisy_estimate(truth, 0, seed=0)
        arguments, expected, given = (noisy[:8], 0), network(noisy[8:], 0), noisy[8:]
    learn.export_litert(network, tmp_path / "net.tflite", *arguments, int8=int8)
    np.save(tmp_path / "in.npy", np.concatenate([given, 0 * given[:1]]))
    subprocess.run([sys.executable, "-c", RUNNER], cwd=tmp_path, check=True)
    *found, outage = np.load(tmp_path / "out.npy")
    assert not outage.any()
    assert error_db(np.array(found), expected) < (-20 if int8 else -60)
    details = learn.LiteModel(tmp_path / "net.tflite").interpreter.get_tensor_details()
    assert any(tensor["dtype"] == np.int8 for tensor in details) == int8
