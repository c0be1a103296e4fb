"""Spatially sparse precoding (El Ayach et al.): analog beams picked from a dictionary."""

import numpy as np

from mmbook._parallel import chunks
from mmbook._types import BoolArray, ComplexArray, FloatArray
from mmbook.beamforming.baseband import Matrices, full_power, mmse, with_mmse
from mmbook.beamforming.hybrid import built_in
from mmbook.beamforming.modes import singular_vectors
from mmbook.channel.arrays import direction_grid, steering
from mmbook.channel.paths import Paths, checked
from mmbook.problem import Problem

OVERSAMPLING = 3  # Grid points to a beamwidth, on each axis.


def pursue(T: ComplexArray, atoms: ComplexArray, mask: BoolArray, snr: float) -> ComplexArray:
    """For each chain, take the row of ``atoms`` most correlated with what the others leave of T.

    Errors are weighted by C = I + snr·TTᴴ: not at all for the precoder, and by the covariance of
    the received signal for the combiner.
    """
    X, residual = np.zeros((len(T), *mask.shape), complex), T
    for k, wired in enumerate(mask.T):
        if k:
            made = X[:, None, :, :k] @ mmse(X[..., :k], T, snr)
            residual = T - made - snr * T @ (T.conj().mT @ made)
        rows = (residual.conj().mT * wired).reshape(len(T), -1, len(wired))
        match = (rows @ atoms.mT).view(float)
        score = np.einsum("bia,bia->ba", match, match)
        best = (score[:, ::2] + score[:, 1::2]).argmax(axis=1)
        X[..., k] = np.take_along_axis(atoms, best[:, None, None], 1)[:, 0] * wired
    return X / np.sqrt(mask.sum(axis=0))


def _grids(arrays: FloatArray) -> ComplexArray:
    """Each array's grid of directions. A short one is filled up with repeats."""
    same = (arrays == arrays[0]).all()
    grids = [direction_grid(array, OVERSAMPLING) for array in arrays[: 1 if same else None]]
    shape = max(grid.shape for grid in grids)
    return grids[0][None] if same else np.stack([np.resize(grid, shape) for grid in grids])


@built_in()
def somp(H: ComplexArray, problem: Problem, paths: Paths | None = None) -> Matrices:
    """Simultaneous orthogonal matching pursuit. It needs the right ``rx_array`` and ``tx_array``.

    The dictionary is a grid of directions. To use the true rays instead, pass
    ``method=functools.partial(somp, paths=paths)``, with one row of paths for each channel.
    """
    if paths is not None:
        rays = np.moveaxis((table := checked(paths)[1][:4]).reshape(4, -1, table.shape[-1]), 0, 1)
        if len(rays) != len(H):
            raise ValueError(
                f"paths describes {len(rays)} channels, but {len(H)} are not in outage; "
                "leave outages out of both"
            )
    designs, targets = [], singular_vectors(H, problem.n_streams)[1]
    for part in chunks(len(H), 8 * targets[0].size):
        F, arrays = targets[part], problem.rx_array[part]
        if paths is None:
            rx, tx = _grids(arrays), _grids(problem.tx_array[None])
        else:  # A wave that arrives has the conjugate phases of one that leaves.
            rx = np.conj([steering(a, *r[:2]) for a, r in zip(arrays, rays[part], strict=True)])
            tx = steering(problem.tx_array, rays[part, 2], rays[part, 3])
        f_rf = pursue(F, tx, problem.tx.mask, 0)
        f_bb = full_power(f_rf, mmse(f_rf, F, 0))
        T = H[part] @ (f_rf[:, None] @ f_bb)
        w_rf = pursue(T, rx, problem.rx.mask, problem.snr / problem.n_streams)
        designs.append(with_mmse(H[part], f_rf, f_bb, w_rf, problem))
    return tuple(map(np.concatenate, zip(*designs, strict=True)))
