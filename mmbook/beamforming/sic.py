"""Successive interference cancellation (Gao, Dai, Han, I and Heath): one subarray at a time."""

import numpy as np

from mmbook._parallel import chunks
from mmbook._types import ComplexArray
from mmbook.beamforming.baseband import Matrices
from mmbook.beamforming.hybrid import built_in
from mmbook.beamforming.modes import strongest_modes
from mmbook.hardware import Hardware
from mmbook.problem import Problem


def successive_phases(G: ComplexArray, snr: float, hardware: Hardware) -> ComplexArray:
    """The analog matrix for the columns of G, ``(batch, subcarrier, rows, antennas)``.

    A chain takes the phases of the top eigenvector of its block of Gᴴ(I + snr·G X Xᴴ Gᴴ)⁻¹G, where
    X holds the beams so far and ``snr`` is that of one stream.
    """
    X = np.zeros((len(G), *hardware.mask.shape), complex)
    for part in chunks(len(G), G[:1].size):
        # I − LR whitens away the earlier beams' outputs. Each beam adds to L and R.
        L = np.zeros((*G[part].shape[:3], hardware.n_rf), complex)
        R = np.zeros(L.mT.shape, complex)
        for k, wired in enumerate(hardware.mask.T):
            block = G[part].compress(wired, axis=3)
            block -= L @ (R @ block)
            rows = block.reshape(len(block), -1, block.shape[3])
            X[part, wired, k] = strongest_modes(rows, 1, exact=True)[2][..., 0]
            X[part, :, k] = beam = hardware.project(X[part], k)
            y = block @ beam[:, None, wired, None]
            root = np.sqrt(1 + snr * ((yh := y.conj().mT) @ y).real)
            R[..., k, None, :], L[..., k, None] = yh - yh @ L @ R, snr / (root * (1 + root)) * y
    return X


@built_in()
def sic(H: ComplexArray, problem: Problem) -> Matrices:
    """Design the transmitter for an ideal receiver, then the receiver for those beams."""
    snr = problem.snr / problem.n_streams
    f_rf = successive_phases(H, snr, problem.tx)
    return f_rf, successive_phases((H @ f_rf[:, None]).conj().mT, snr, problem.rx)
