"""Choose which users to serve, and precode for them."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmbook import rates
from mmbook._checks import channels, count, frozen, pick
from mmbook._types import ComplexArray, FloatArray, IntArray, Seed
from mmbook.beamforming.multiuser import PRECODERS, Precoder, precode
from mmbook.channel.arrays import geometry
from mmbook.hardware import Hardware
from mmbook.problem import Problem
from mmbook.selection import rows
from mmbook.selection.user_search import bab, bpso, exhaustive, greedy, sus, swap
from mmbook.wideband import Channels, Wideband

METHODS: dict[str, rows.Selector] = {
    "swap": swap,
    "exhaustive": exhaustive,
    "bab": bab,
    "greedy": greedy,
    "bpso": bpso,
    "sus": sus,
    "norm": rows.norm,
    "random": rows.random,
}
MAX_USERS = 4096
MAX_CHAINS = 256


@dataclass(frozen=True, eq=False)
class Downlink:
    """The users served and their precoder. Leading axes are those of the channels.

    Column k of ``f_rf @ f_bb`` serves user ``indices[k]``. The squared norms of the N columns
    add up to at most N. Under zero forcing each is 1, or 0 if that user is in outage or cannot be
    told from a stronger one. A `Wideband` has one ``f_rf``, and an ``f_bb`` for each subcarrier.
    """

    indices: IntArray  #: ``(..., N)``, ascending.
    snr_db: float  #: Total power over the noise.
    n_users: int  #: How many there were to choose from.
    _rows: ComplexArray = field(repr=False)
    _problem: Problem = field(repr=False)
    upper_bound: FloatArray | None = None  #: From exact methods, a sum rate that none exceeds.
    proved: Any = None  #: From exact methods, True where the choice is optimal.
    nodes: IntArray | None = None  #: From exact methods, nodes or subsets visited.

    @cached_property
    def _precoder(self) -> list[ComplexArray]:
        X, F_BB = precode(self._rows, self._problem)
        leading, band = self.indices.shape[:-1], self._rows.shape[1:-2]
        return [X.reshape(leading + X.shape[1:]), F_BB.reshape(leading + band + F_BB.shape[2:])]

    @property
    def f_rf(self) -> ComplexArray:
        """``(..., n_tx, N)``, unit-norm columns, of equal modulus on each chain's antennas."""
        return self._precoder[0]

    @property
    def f_bb(self) -> ComplexArray:
        """``(..., N, N)`` or ``(..., subcarrier, N, N)``, the baseband."""
        return self._precoder[1]

    def sinr(self, H: Channels, snr_db: float | None = None) -> FloatArray:
        """Each chosen user's SINR, ``(..., N)``, on the channels of all the users.

        The precoder stays as designed. So if it came from an estimate and ``H`` is the truth,
        the users interfere. ``snr_db`` overrides the design's. A `Wideband` adds a subcarrier axis
        before the last.
        """
        B = rows.kept_rows(H, self.indices, self.n_users, band := self._rows.shape[1:-2])
        F = self.f_rf[..., None, :, :] @ self.f_bb if band else self.f_rf @ self.f_bb
        if isinstance(B, Wideband) and not band:
            F = F[..., None, :, :]
        return rates.user_sinr(B, F, snr_db=self.snr_db if snr_db is None else snr_db)

    def user_rates(self, H: Channels, snr_db: float | None = None) -> FloatArray:
        """Each chosen user's log2(1 + `sinr`) in bit/s/Hz, ``(..., N)``, averaged over a band."""
        bits = np.log1p(self.sinr(H, snr_db)) / np.log(2)
        return bits.mean(axis=-2) if isinstance(H, Wideband) else bits

    def watts(self, tx_power_dbm: float, **parts: float) -> float:
        """The power that the base station draws, counted as in `Link.watts`."""
        n_tx, digital = self._rows.shape[-1], self._problem.precoder == "digital"
        tx = Hardware(n_tx, n_tx, "subarray") if digital else self._problem.tx
        return tx.sending(tx_power_dbm, parts)[0]

    def rate(self, H: Channels, snr_db: float | None = None) -> FloatArray:
        """The sum of `user_rates`."""
        return self.user_rates(H, snr_db).sum(axis=-1)


def select_users(
    H: Channels,
    n_selected: int,
    *,
    snr_db: float,
    method: rows.Selection = "swap",
    precoder: str | Precoder = "phased-zf",
    wiring: Any = "full",
    phase_bits: int | None = None,
    tx_array: ArrayLike | None = None,
    max_nodes: int | None = None,
    seed: Seed = 0,
) -> Downlink:
    r"""Choose N users, one for each RF chain, for the highest sum rate, and precode for them.

    .. math:: \sum_k \log_2\Big(1 + \frac{|h_k f_k|^2}{N/\rho + \sum_{j \ne k} |h_k f_j|^2}\Big)

    Parameters
    ----------
    H : (..., n_users, n_tx), or a `Wideband`
        One row for each single-antenna user, used at the scale given. At most 4,096 users.
        All subcarriers share the users and the analog matrix, and the rate is their mean.
    n_selected
        N, at most 256.
    method
        ``"swap"``, ``"greedy"``, ``"bpso"``, ``"sus"``, ``"norm"``, ``"random"``, the exact
        ``"bab"`` and ``"exhaustive"``, a callable ``f(H, problem)`` that returns indices, or the
        indices themselves. ``"bab"`` does not serve a band.
    precoder
        Three end in zero forcing at equal power. ``"phased-zf"`` copies each user's phases, over a
        band those of the top eigenvector of its covariance. ``"two-stage"`` takes its best codebook
        beam, and ``"subarray"`` is short for ``wiring="subarray"``. ``"rzf"`` regularises the
        inverse. ``"wmmse"`` also shares out the power and fits the analog matrix, and
        ``"digital"`` is that with a chain for every antenna.

        A callable ``f(B, problem)`` gets the chosen rows, ``(batch, N, n_tx)``, and returns
        ``(f_rf, f_bb)`` with ‖f_rf @ f_bb‖² ≤ N. Searches maximise the rate under the precoder,
        so they call it for each set that they try, and ``"greedy"`` for smaller sets too.
    wiring, phase_bits
        The base station's, as in `design_link`. Without full wiring no user has a chain of its
        own, and the built-in precoders set the chains in turn, as the beamformer ``"sic"`` does.
    tx_array : (n_tx, 3)
        Element positions in wavelengths. Only ``"two-stage"`` depends on them.
    max_nodes
        Where ``"bab"`` stops opening branches. The default allows about a second a channel.

    Examples
    --------
    The strongest two users are parallel, so one of them makes way for the third.

    >>> H = np.array([[2, 2], [1.9, 1.9], [1, -1]])
    >>> users = select_users(H, 2, snr_db=0)
    >>> users.indices.tolist(), users.user_rates(H).round(2).tolist()
    ([0, 2], [2.32, 1.0])
    """
    batch = channels(H, wide=True)
    n_users, n_tx = batch.H.shape[-2:]
    count("the number of users in H", n_users, 1, MAX_USERS)
    why = f"H has {n_users} users and {n_tx} antennas, and the limit is {MAX_CHAINS} chains"
    n = count("n_selected", n_selected, 1, min(n_users, n_tx, MAX_CHAINS), why)
    pick("precoder", precoder, PRECODERS)
    if precoder in ("subarray", "two-stage") and str(wiring) not in ("full", precoder):
        raise ValueError(f'precoder="{precoder}" cannot serve this wiring; use "phased-zf"')
    problem = Problem(
        n_keep=n,
        n_streams=n,
        snr_db=batch.level(snr_db),
        n_rf_tx=n,
        n_rf_rx=1,
        rx_array=np.empty((0, 3)),
        tx_array=geometry("tx_array", tx_array, n_tx),
        precoder=precoder,
        max_nodes=None if max_nodes is None else count("max_nodes", max_nodes, 1, 2**62),
        seed=seed,
        wiring=("subarray" if precoder == "subarray" else wiring, "full"),
        phase_bits=None if phase_bits is None else count("phase_bits", phase_bits, 1, 16),
    )
    _ = problem.tx  # Wiring that cannot be built is refused before any work.
    indices, proof = rows.choose(batch, rows.selector("method", method, METHODS, batch, n), problem)
    # A copy even if all are kept: the precoder is made on demand, and H may have changed by then.
    B = frozen(batch.H[np.arange(len(indices))[:, None], ..., indices, :].swapaxes(1, -2))
    proved = map(batch.restore, (proof or ())[1:])
    users = Downlink(batch.restore(indices), problem.snr_db, n_users, B, problem, *proved)
    _ = callable(precoder) and users.f_rf  # A fault in the caller's precoder shows at once.
    return users


def precode_users(
    H: Channels, indices: ArrayLike | None = None, *, snr_db: float, **options: Any
) -> Downlink:
    """Precode for users that are already chosen, or for every row of ``H``.

    ``indices`` is ``(..., N)``, or one list for all channels; the result has them ascending.
    ``options`` are `select_users`' ``precoder``, ``wiring``, ``phase_bits`` and ``tx_array``.
    """
    n_users, n_tx = channels(H, wide=True).H.shape[-2:]
    given = np.arange(n_users) if indices is None else np.atleast_1d(indices)
    n = count("the number of users served", given.shape[-1], 1, n_tx, "the antennas")
    return select_users(H, n, snr_db=snr_db, method=given, **options)
