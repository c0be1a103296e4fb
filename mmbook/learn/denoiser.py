"""Clean a channel estimate in beamspace, as far as the channel proves to be sparse there."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from mmbook._checks import channels, count, from_db, with_band
from mmbook._types import ComplexArray
from mmbook.channel.estimates import noisy_estimate
from mmbook.learn import beamspace as bs
from mmbook.learn.beamspace import TINY, flipped, inner, mean, times, total, twice
from mmbook.learn.mix import varied_channels
from mmbook.learn.network import Network
from mmbook.wideband import Channels

NUDGE = 0.05  # Of the probe, in units of the error's standard deviation.


def _features(y: Any, x: Any, rx_near: Any, tx_near: Any, blend: Any) -> Any:
    """Powers in and around each beam pair: of the noisy ``y``, and of ``x``, the result so far."""
    noisy, left = inner(y, y), inner(y - x, y - x)
    levels = [*bs.views(noisy, rx_near, tx_near), *bs.views(4 * inner(x, x), rx_near, tx_near)]
    levels += [left, rx_near @ left @ tx_near, mean(noisy), 4 * blend]
    logs = [tf.math.log(tf.minimum(level, 1e3) + 0.1) for level in levels]
    return bs.stacked([*logs, 2 * tf.tanh(inner(y, x) / (noisy + 0.1)), tf.floor(blend)])


def _deviation(power: Any, n_entries: Any, snr: float) -> Any:
    """The error's standard deviation in each row, from the ``(batch, rows, 1)`` mean powers.

    It is white, unless a row is too weak to hold that much: then each row has the same SNR.
    """
    live = tf.sign(power)
    common = total(power) / tf.maximum(total(live), 1)
    weak = live * tf.nn.relu(common * (1 - 5 / n_entries**0.5) - power * (1 + snr))
    return tf.sqrt(tf.where(total(weak) > 0, power, live * common) / (1 + snr))


def _band_gains(modes: ComplexArray, n_used: Any, snr: float) -> Any:
    """Wiener's gain for each of a band's modes, if their powers differ by more than chance."""
    power, n = np.sum(abs(modes) ** 2, axis=(2, 3)) + TINY, modes.shape[2] * modes.shape[3]
    power *= n_used / power.sum(axis=1, keepdims=True)
    spread = n * (np.sum(power**2, axis=1, keepdims=True) - n_used)
    weight = 1 - 1 / np.maximum(spread / (n_used**2 + 5 * n_used), 1)
    noise = (1 + np.sqrt(n_used / n)) ** 2 / (1 + snr)  # The strongest mode that noise makes.
    return 1 - weight * np.minimum(noise / power, 1)


def _apart(y: Any, rx: Any, _: Any, tx: Any, __: Any, n_steps: Any) -> Any:
    """1 where the rows are sparser without receive beams, as users are, and otherwise 0."""
    gain = 0
    for t in (0, n_steps // 2):
        gain += bs.peakiness(rows := times(y, tx[t])) - bs.peakiness(times(rx[t], rows))
    return tf.cast(gain > 4 * tf.math.rsqrt(total(tf.ones_like(y)) / 2), tf.float32)


def _restored(x: Any, y: Any, apart: Any) -> Any:
    """x, plus what it left of y along its strong modes, wherever that is more than noise.

    A design on y itself gets those modes nearly right, however badly the beams fit them.
    """
    Q, size = x * tf.math.rsqrt(total(x * x) + TINY), tf.cast(tf.shape(x), tf.float32)
    for _ in range(3):
        for _ in range(2):  # Newton and Schulz's step raises ever weaker singular values to 1.
            Q = 1.5 * Q - 0.5 * times(times(Q, Q, adjoint=True), Q)
        onto = times(Q, Q, adjoint=True)
        for length, project in (
            (size[2] / 2, partial(times, onto)),
            (size[1], lambda Z, Q=Q: (1 - apart) * times(times(Z, Q, adjoint=True), Q)),
        ):
            part, noise = project(y - x), length * total(onto * onto)
            x += tf.nn.relu(1 - (noise + 3 * tf.sqrt(noise)) / (total(part * part) + TINY)) * part
    return x


class Denoiser(Network):
    """Remove white estimation error from links or users, for regular arrays of any size.

    A round looks at the estimate on one grid of beams, turns down the beam pairs that hold
    only noise, and blends the result into that of earlier rounds, whose grids lay between.
    One small network, shared by all beam pairs and rounds, sets the gain and the blend.
    Stein's unbiased risk estimate then decides how far to trust the result. An estimate with
    no structure in beamspace, such as a rich channel's, comes back as it was.
    """

    kind, layout, batch_size = "denoiser", (18, 32, 2), 4
    n_steps = 5  #: Grids of beams. The shipped weights were trained for this many.

    def __call__(
        self,
        H: Channels,
        csi_snr_db: float,
        *,
        rx_array: ArrayLike | None = None,
        tx_array: ArrayLike | None = None,
    ) -> Any:
        """A cleaner channel, of the same type, shape and scale, to hand to any method.

        Parameters
        ----------
        H : (..., n_rx, n_tx)
            Estimates of links, or of users with one row each. A `Wideband` is cleaned mode by
            mode, which pools its subcarriers. Outages and guard subcarriers stay zero.
        csi_snr_db
            Each true channel's mean element power over the variance of its error.
        rx_array, tx_array
            Element positions in row and column order, on a line or a grid of up to 1,024
            elements. The default is the simulator's planar array.
        """
        batch, snr = channels(H, wide=True), min(from_db("csi_snr_db", csi_snr_db), 1e10)
        band, constants = with_band(batch.H), self._constants(batch.H, rx_array, tx_array)
        n_used = np.maximum(band.any(axis=(2, 3)).sum(axis=1), 1)[:, None, None]
        n_rx, n_tx = band.shape[2:]
        power = np.vecdot(band, band).real.sum(axis=1)[..., None] / (n_used * n_tx)
        deviation = _deviation(power, n_used * n_tx, snr).numpy()
        U, modes = bs.delay_modes(band / (deviation[:, None] + 1e-300))
        keep = _band_gains(modes, n_used[..., 0], snr)[..., None, None]

        def clean(link: Any, mode: Any) -> ComplexArray:
            x = self.run(bs.parts(modes[link, mode]), keep[link, mode], *constants)
            return deviation[link] * bs.joined(x)

        return bs.over_modes(batch, U, modes, clean, (n_rx, n_tx), 2)

    def whole(self, H: Any, csi_snr_db: float, rx_array: Any = None, tx_array: Any = None) -> Any:
        """For `export_litert`: these estimates, and all of ``__call__`` as a function of one."""
        H, snr = channels(H).H, min(from_db("csi_snr_db", csi_snr_db), 1e10)
        *constants, n_steps = self._constants(H, rx_array, tx_array)

        def clean(noisy: Any) -> Any:
            peak = tf.reduce_max(abs(noisy), (1, 2), True) + 1e-30
            power = tf.reduce_mean(inner(noisy / peak, noisy / peak), 2, True)
            deviation = peak * _deviation(power, H.shape[2], snr)
            inputs = (tf.constant(c, tf.float32) for c in constants)
            return deviation * self.forward(noisy / (deviation + 1e-35), 1.0, *inputs, n_steps)

        return H, clean

    def _constants(self, H: ComplexArray, rx_array: Any, tx_array: Any) -> tuple[Any, ...]:
        n, (n_rx, n_tx) = count("n_steps", self.n_steps), H.shape[-2:]
        shifts = np.outer(np.arange(n), np.arange(1, 6)) % n / n
        rx, rx_near, rows = bs.beams("rx_array", rx_array, n_rx, shifts)
        tx, tx_near, columns = bs.beams("tx_array", tx_array, n_tx, shifts[:, 2:])
        probe = np.exp(2j * np.pi * np.random.default_rng(0).random((n_rx, n_tx)))
        return bs.parts(probe[rows][:, columns]), bs.parts(rx), rx_near, bs.parts(tx.mT), tx_near, n

    def _shrunk(self, noisy: Any, apart: Any, *grids: Any) -> Any:
        """The rounds."""
        rx, rx_near, tx, tx_near, n_steps = grids
        alone = tf.eye(tf.shape(rx)[1], tf.shape(rx)[2])
        near = rx_near + apart * (tf.eye(tf.shape(rx)[1]) - rx_near)

        def advance(t: Any, clean: Any) -> Any:
            R, blend = rx[t] + apart * (alone - rx[t]), 1 / tf.cast(t + 1, tf.float32)
            y, x = (times(times(R, Z), tx[t]) for Z in (noisy, clean))
            power = inner(y, y)
            if self.model is None:
                gain, blend = 1 - 1 / tf.maximum(power, 1), blend + 0 * power
            else:
                outputs = self.learned(_features(y, x, near, tx_near, blend))
                odds = tf.unstack(tf.exp(6 * tf.tanh(outputs / 6)), 2, 3)
                gain, blend = power / (power + 3 * odds[0]), blend / (blend + (1 - blend) * odds[1])
            x += (y * twice(gain) - x) * twice(blend)
            return [times(times(flipped(R, -1), x), tx[t], adjoint=True)]

        return bs.rounds(n_steps, advance, 0 * noisy)[0]

    def forward(self, y: Any, keep: Any, probe: Any, *grids: Any) -> Any:
        """The clean channel, for an error of variance 1. Without evidence it is ``keep * y``."""
        apart, live = _apart(y, *grids), tf.sign(tf.reduce_max(abs(y), 2, True))
        probe, n = live * probe, total(live + 0 * y) / 2 + TINY
        pair = self._shrunk(tf.concat([y, y + NUDGE * probe], 0), tf.tile(apart, (2, 1, 1)), *grids)
        x, nudged = tf.split(pair, 2)
        response = (nudged - x) / NUDGE

        def level(Z: Any) -> Any:
            """The mean for a complex entry. Rows that stand apart each have their own."""
            return apart * 2 * tf.reduce_mean(Z, 2, True) + (1 - apart) * total(Z) / n

        # Less its mean slope in y, the result no longer follows the noise, so y can test it.
        slope, power = level(response * probe), level(y * y)
        free, ripple = x - slope * y, response - slope * probe
        chance = total(power * (free * free / 2 + power * ripple * ripple))
        match = total(free * y)
        evidence = match * tf.math.rsqrt(chance + TINY)  # For Gaussian y, standard normal.
        share = match / tf.maximum(total(y * y) - n, TINY)  # Of the channel, that beams explain.
        trust = tf.clip_by_value(evidence / 2 - 1, 0, 1) * tf.clip_by_value(share / 0.25, 0, 1)
        # The mixture of x and y with the least unbiased estimate of its error.
        free = x - total(response * probe) / n * y
        left = y - total(free * y) / (total(free * free) + TINY) * free
        best = y - left * n / tf.maximum(total(left * left), n)
        return trust * _restored(best, y, apart) + (1 - trust) * keep * y

    def loss(self, H: Any, noisy: Any, *grids: Any) -> Any:
        """The error left by the rounds, in decibels."""
        return bs.error_db(self._shrunk(noisy, _apart(noisy, *grids), *grids), H)

    def simulate(self, rng: np.random.Generator) -> ComplexArray:
        sizes = [(64, 16), (16, 16), (8, 36), (10, 144), (64, 64), (1, 144), (17, 61), (7, 31)]
        n_rx, n_tx = rng.choice([(16, 64)] * 4 + sizes)  # A prime number stands in a line.
        return varied_channels(min(12, 4096 // (n_rx * n_tx)), n_rx, n_tx, rng)

    def examples(
        self, H: ComplexArray, rng: np.random.Generator, rx_array: Any = None, tx_array: Any = None
    ) -> Iterator[Any]:
        """Clean channels with fresh error. Give the arrays unless they are the default ones."""
        H = H[: max(1, 4096 // H[0].size)]  # A large channel is many examples in itself.
        csi_snr_db = rng.triangular(-15, -5, 25)
        noisy, scale = noisy_estimate(H, csi_snr_db, seed=rng), 10 ** (csi_snr_db / 20)
        yield (
            bs.parts(H * scale),
            bs.parts(noisy * scale),
            *self._constants(H, rx_array, tx_array)[1:],
        )
