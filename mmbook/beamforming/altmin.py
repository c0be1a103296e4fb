"""Yu, Shen, Zhang and Letaief's alternating minimisations of ‖F − XB‖², for singular vectors F.

The combiner fits the left singular vectors. Elbir and Mishra's W_opt spans the same space, but
its tiny norm would end the loop early. A band's vectors are fitted side by side.
"""

from collections.abc import Callable

import numpy as np

from mmbook._checks import stream
from mmbook._kernels.altmin import manifold_fit, phase_fit
from mmbook._kernels.streams import Settings
from mmbook._parallel import chunks, over_batch
from mmbook._types import ComplexArray
from mmbook.beamforming.baseband import Matrices, mmse, with_mmse
from mmbook.beamforming.hybrid import built_in, settings
from mmbook.beamforming.modes import side_by_side, singular_vectors
from mmbook.hardware import phases
from mmbook.problem import Problem


def _fit_ends(
    fit: Callable[..., None], H: ComplexArray, problem: Problem, limit: int, tolerance: float | None
) -> Matrices:
    """F_RF, its target and W_RF. All channels share the start, so none depends on the batch."""
    usual = 1e-3 if H.shape[1] == 1 else 0.1
    rules = settings(problem, limit, usual if tolerance is None else tolerance)
    (U, V), rng, analog = singular_vectors(H, problem.n_streams), stream(problem.seed, "altmin"), []
    for end, F in (problem.tx, V), (problem.rx, U):
        X = np.tile(phases(end.random(rng)) * end.mask, (len(H), 1, 1))
        over_batch(fit, (side_by_side(F), X), rules)
        analog.append(X * end.moduli)
    return analog[0], V, analog[1]


@built_in()
def mo_altmin(
    H: ComplexArray, problem: Problem, *, max_iterations: int = 1000, tolerance: float | None = None
) -> Matrices:
    """Alternate B = X⁺F with conjugate gradient on the circles, from phases that the seed sets.

    An iteration that lowers the cost by less than ``tolerance`` is the last. The default is the
    authors': 0.001, or for a band 0.1 on the cost summed over subcarriers.
    """
    X, F, W = _fit_ends(manifold_fit, H, problem, max_iterations, tolerance)
    return with_mmse(H, X, mmse(X, F, 0), W, problem)


@built_in()
def pe_altmin(
    H: ComplexArray, problem: Problem, *, max_iterations: int = 1000, tolerance: float | None = None
) -> Matrices:
    """Keep B unitary, which makes the analog step X = ph(FBᴴ). Arguments as in `mo_altmin`."""
    X, F, W = _fit_ends(phase_fit, H, problem, max_iterations, tolerance)
    left, _, right = np.linalg.svd(X.conj().mT[:, None] @ F, full_matrices=False)
    return with_mmse(H, X, left @ right, W, problem)


def _block_fit(F: ComplexArray, X: ComplexArray, rules: Settings) -> None:
    """Alternate each subcarrier's B = XᴴF at full power with X = ph(FBᴴ) on the wires, in place."""
    wires, n_streams = abs(X[0]) > 0, rules.n_streams
    for part in chunks(len(F), F[0].size):
        live, before = np.arange(len(F))[part], -np.inf
        for _ in range(rules.max_iterations):
            B = (X[live] / np.sqrt(wires.sum(axis=0))).conj().mT @ F[live]
            norms = np.linalg.norm(B.reshape(*B.shape[:2], -1, n_streams), axis=(1, 3)) + 1e-300
            B /= norms.repeat(n_streams, axis=1)[:, None]
            X[live] = phases(F[live] @ B.conj().mT) * wires
            match = 2 * np.sqrt(n_streams) * norms.sum(axis=1)  # The cost is a constant less this.
            going = match - before >= rules.tolerance
            live, before = live[going], match[going]
            if not len(live):
                break


@built_in()
def sdr_altmin(
    H: ComplexArray, problem: Problem, *, max_iterations: int = 1000, tolerance: float | None = None
) -> Matrices:
    """For chains that share no antenna. Arguments as in `mo_altmin`.

    The columns of X are then orthonormal, so the power constraint only scales B = XᴴF, and the
    authors' semidefinite program has that closed form.
    """
    if any((end.mask.sum(axis=1) > 1).any() for end in (problem.tx, problem.rx)):
        raise ValueError('sdr-altmin needs chains that share no antenna, as with wiring="subarray"')
    X, F, W = _fit_ends(_block_fit, H, problem, max_iterations, tolerance)
    return with_mmse(H, X, mmse(X, F, 0), W, problem)
