"""What the denoiser and the estimator share: grids of beams, and algebra that exports.

LiteRT has no complex matrix product. So in their graphs a complex matrix Z is the real matrix
[Re Z, Im Z], which has twice the columns.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import ArrayLike

from mmbook._checks import Batch, count
from mmbook._types import ComplexArray, FloatArray
from mmbook.channel.arrays import geometry
from mmbook.learn.network import blocks

MAX_ANTENNAS = 1024
TINY = 1e-12


def parts(Z: ComplexArray) -> FloatArray:
    """[Re Z, Im Z]."""
    return np.concatenate([Z.real, Z.imag], -1)


def joined(Z: Any) -> ComplexArray:
    """The complex matrix whose `parts` these are."""
    real, imaginary = np.split(np.asarray(Z, float), 2, -1)
    return real + 1j * imaginary


def embed(Z: Any, axis: int = -2) -> Any:
    """Z above jZ. Then ``A @ embed(Z)`` is A·Z, and with ``embed(Z)`` transposed it is A·Zᴴ."""
    real, imaginary = tf.split(Z, 2, -1)
    return tf.concat([Z, tf.concat([-imaginary, real], -1)], axis)


def times(A: Any, B: Any, adjoint: bool = False) -> Any:
    """A·B, or A·Bᴴ."""
    return tf.matmul(A, embed(B), transpose_b=adjoint)


def flipped(Z: Any, sign: float = 1.0) -> Any:
    """Zᵀ, or with ``sign=-1`` Zᴴ."""
    real, imaginary = tf.split(tf.linalg.matrix_transpose(Z), 2, -2)
    return tf.concat([real, sign * imaginary], -1)


def inner(A: Any, B: Any) -> Any:
    """Re(a·b̄), entry by entry."""
    return tf.add(*tf.split(A * B, 2, -1))


def twice(gain: Any) -> Any:
    """Real gains, laid out to multiply a complex matrix."""
    return tf.concat([gain, gain], -1)


def mean(Z: Any) -> Any:
    """The mean entry of each real matrix."""
    return tf.reduce_mean(Z, (-2, -1), keepdims=True)


def total(Z: Any) -> Any:
    """The sum of each real matrix's entries."""
    return tf.reduce_sum(Z, (-2, -1), keepdims=True)


def error_db(x: Any, H: Any) -> Any:
    """The error of x against its power along H, which also tells distortion from mere caution."""
    right = tf.square(mean(x * H)) / (mean(x * x) + TINY) + 0.003 * mean(H * H)
    return tf.reduce_mean(10 / np.log(10) * tf.math.log(mean(tf.square(x - H)) / right + 1e-4))


def peakiness(Z: Any) -> Any:
    """The entries' kurtosis: 2 for Gaussian ones, and more if a few hold most of the power."""
    power = inner(Z, Z)
    return mean(tf.square(power / (mean(power) + 1e-20)))


def views(power: Any, rx_near: Any, tx_near: Any) -> list[Any]:
    """Each beam pair's power, its mean nearby along either axis and both, and along all of each."""
    along_rx, lines = rx_near @ power, [tf.reduce_mean(power, a, keepdims=True) for a in (1, 2)]
    return [power, along_rx, power @ tx_near, along_rx @ tx_near, *lines]


def stacked(features: list[Any]) -> Any:
    """Maps, rows, columns and numbers, each spread over all beam pairs, along a last axis."""
    maps = [tf.broadcast_to(feature, tf.shape(features[0])) for feature in features]
    return tf.transpose(tf.stack(maps, 1), (0, 2, 3, 1))


def rounds(n: Any, advance: Callable[..., Any], *state: Any) -> Any:
    """The state after ``advance(t, *state)`` for each t below n. A plain number is unrolled."""
    if isinstance(n, int):
        for t in range(n):
            state = advance(t, *state)
        return state
    loose = [tf.TensorShape([None] * x.shape.rank) for x in (n, *state)]
    body = lambda t, *state: [t + 1, *advance(t, *state)]  # noqa: E731
    return tf.while_loop(lambda t, *_: t < n, body, [0, *state], loose)[1:]


def beams(name: str, array: ArrayLike | None, size: int, shifts: Any) -> tuple[Any, Any, Any]:
    """A regular array's DFT matrices, the mean over nearby beams, and each element's place.

    There is one matrix for each row of ``shifts``, which moves the grid by a share of a beam
    along the array's first, second and third axis.
    """
    count(f"the size of {name}", size, 1, MAX_ANTENNAS, "the network's limit")
    axes = []
    for coordinate in geometry(name, array, size).T:
        levels, index = np.unique(coordinate.round(6), return_inverse=True)
        if len(levels) > 1:
            axes.append((index, len(levels), np.diff(levels)))
    dft, near = np.ones((len(shifts), size, size), np.complex64), np.ones((size, size))
    place = np.zeros(size, int)
    for (index, n, _), shift in zip(axes, np.transpose(shifts), strict=False):
        beam, apart, place = np.arange(n), abs(index - index[:, None]), place * n + index
        turns = (beam + shift[:, None])[..., None] * beam / n
        dft *= (np.exp(2j * np.pi * turns) / np.sqrt(n)).take(index, 1).take(index, 2)
        near *= 1.0 * (apart == 0) + 0.5 * ((apart == 1) | (apart == n - 1))
    filled = np.array_equal(np.sort(place), np.arange(np.prod([n for _, n, _ in axes])))
    if not filled or any(np.ptp(gaps) > 1e-3 * gaps[0] for *_, gaps in axes):
        raise ValueError(
            f"{name} must fill an evenly spaced line or grid along the coordinate axes, in any "
            "order. Estimate or denoise the whole array's channel before selecting antennas."
        )
    return dft, near / near.sum(axis=1), place


def delay_modes(band: ComplexArray) -> tuple[ComplexArray, ComplexArray]:
    """Each link's orthonormal responses over the band, and the matrix that each one multiplies.

    Paths have few delays, so a few of these modes hold the channel, and noise stays nearly white.
    """
    if band.shape[1] == 1:
        return np.ones((len(band), 1, 1), complex), band
    flat = band.reshape(*band.shape[:2], math.prod(band.shape[2:]))
    U, sigma, Vh = np.linalg.svd(flat, full_matrices=False)
    Vh *= (sigma * (sigma > 1e-9 * sigma[:, :1]))[..., None]
    return U * flat.any(axis=2, keepdims=True), Vh.reshape(*sigma.shape, *band.shape[2:])


def over_modes(batch: Batch, U: Any, modes: Any, solve: Any, shape: Any, load: int) -> Any:
    """Channels in the caller's form, from ``solve(links, modes)``, at ``load`` rows an entry."""
    live = np.argwhere(modes.any(axis=(2, 3)) & (batch.energy[:, None] > 0))
    H = np.zeros((*modes.shape[:2], n := math.prod(shape)), complex)
    for block in blocks(live, load * n):
        H[*block.T] = solve(*block.T).reshape(-1, n)
    return batch.like((U @ H).reshape(*batch.H.shape[:-2], *shape))
