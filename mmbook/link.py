"""One link: select antennas, then design hybrid beamformers for them."""

from dataclasses import dataclass, field, replace
from itertools import combinations, islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mmbook import _checks
from mmbook._bars import tqdm
from mmbook._types import ComplexArray, FloatArray, IntArray, Seed
from mmbook.beamforming import hybrid
from mmbook.beamforming.altmin import mo_altmin, pe_altmin, sdr_altmin
from mmbook.beamforming.coordinate import coordinate
from mmbook.beamforming.phase import phase
from mmbook.beamforming.sic import sic
from mmbook.beamforming.sohrabi import sohrabi
from mmbook.beamforming.somp import somp
from mmbook.beamforming.switches import switches
from mmbook.beamforming.wang import wang
from mmbook.channel.arrays import geometry
from mmbook.hardware import both_counts, both_ends
from mmbook.problem import Problem
from mmbook.rates import link_rate, sinr
from mmbook.selection import rows
from mmbook.selection.antennas import SELECTORS
from mmbook.wideband import Channels, Wideband

BEAMFORMERS: dict[str, hybrid.Beamformer] = {
    "coordinate": coordinate,
    "mo-altmin": mo_altmin,
    "pe-altmin": pe_altmin,
    "somp": somp,
    "sohrabi": sohrabi,
    "wang": wang,
    "phase": phase,
    "sdr-altmin": sdr_altmin,
    "sic": sic,
    "switches": switches,
}


@dataclass(frozen=True, eq=False)
class Link:
    """The design that `design_link` returns. Fields have the channels' leading axes.

    For a `Wideband`, the two basebands have a subcarrier axis before their last two.
    """

    antennas: IntArray  #: ``(..., n_antennas)``, ascending, counted from 0.
    f_rf: ComplexArray  #: ``(..., n_tx, n_rf)``, columns of norm 1 and of equal moduli where wired.
    f_bb: ComplexArray  #: ``(..., n_rf, n_streams)``, with ‖f_rf @ f_bb‖² = n_streams.
    w_rf: ComplexArray  #: ``(..., n_antennas, n_rf)``, likewise; rows follow ``antennas``.
    w_bb: ComplexArray  #: ``(..., n_rf, n_streams)``.
    snr_db: float
    n_rx: int  #: The size of the full receive array.
    _problem: Problem = field(repr=False)

    def _parts(self, H: Channels) -> tuple[Any, ComplexArray, ComplexArray]:
        """The kept rows of ``H``, the precoder and the combiner, with axes that broadcast."""
        wide = self.f_bb.shape[self.f_rf.ndim - 2 : -2]
        kept = rows.kept_rows(H, self.antennas, self.n_rx, wide)
        if kept.shape[-1] != self.f_rf.shape[-2]:
            raise ValueError(f"H must have {self.f_rf.shape[-2]} columns, got {kept.shape[-1]}")
        F, W = (
            X[..., None, :, :] @ (B if wide else B[..., None, :, :])
            for X, B in ((self.f_rf, self.f_bb), (self.w_rf, self.w_bb))
        )
        return (
            (kept, F, W) if isinstance(kept, Wideband) else (kept, F[..., 0, :, :], W[..., 0, :, :])
        )

    def rate(self, H: Channels, *, snr_db: float | None = None) -> FloatArray:
        """The `link_rate` on the full channels ``H``, which need not be those designed for."""
        return link_rate(*self._parts(H), snr_db=self.snr_db if snr_db is None else snr_db)

    def sinr(self, H: Channels, *, snr_db: float | None = None) -> FloatArray:
        """Each stream's SINR after the link's own combiner, ``(..., n_streams)``.

        A `Wideband` adds a subcarrier axis before the last. A stream without power has SINR 0.
        Where streams interfere, Σ log2(1 + SINR) is below `rate`, which decodes them jointly.
        """
        kept, F, W = self._parts(H)
        batch = _checks.channels(kept, wide=True)
        snr = 10 ** (batch.level(self.snr_db if snr_db is None else snr_db) / 10)
        noise = np.linalg.norm(W, axis=-2) ** 2 * F.shape[-1] / snr
        return sinr(W.conj().mT @ batch.restore(batch.H) @ F, noise)

    def watts(self, tx_power_dbm: float, *, end: str = "both", **parts: float) -> float:
        """The power that the radios draw while they radiate ``tx_power_dbm``.

        ``end`` is ``"both"``, ``"tx"`` or ``"rx"``, and ``parts`` replace fields of
        `mmbook.hardware.Parts`. Antennas that are left out are off, and each one kept has a switch.
        """
        rx, (sent, draws) = self._problem.rx, self._problem.tx.sending(tx_power_dbm, parts)
        switches = len(rx.mask) * (len(rx.mask) < self.n_rx and not rx.switched)
        watts = {"tx": sent}
        watts["rx"] = rx.watts(draws.lna_mw, draws) + switches * draws.switch_mw / 1e3
        if end not in (*watts, "both"):
            raise ValueError(f'end must be "both", "tx" or "rx"; got {end!r}')
        return watts.get(end, sum(watts.values()))

    def distance(self, H: Channels, *, aligned: bool = False) -> tuple[FloatArray, FloatArray]:
        r"""γ_F and γ_W, equations (20) and (21): how far the design is from the digital one.

        .. math:: \gamma_F = \lVert F^{opt} - F_{RF} F_{BB} \rVert / (N_T N_S)

        Both change with a unitary factor and a scale that leave the rate alone. ``aligned``
        picks the factor and scale that bring the design closest.
        """
        n_streams, snr = self.f_bb.shape[-1], 10 ** (self.snr_db / 10)
        kept, F, W = self._parts(H)
        U, sigma, Vh = np.linalg.svd(getattr(kept, "values", kept), full_matrices=False)
        sigma = sigma[..., None, :n_streams]
        ideal_f = Vh[..., :n_streams, :].conj().mT
        ideal_w = U[..., :n_streams] * (snr * sigma / (sigma**2 + n_streams / snr))
        gammas = []
        for ideal, made in (ideal_f, F), (ideal_w, W):
            if aligned:
                left, overlap, right = np.linalg.svd(made.conj().mT @ ideal)
                scale = overlap.sum(axis=-1) / (np.linalg.matrix_norm(made) ** 2 + 1e-300)
                made = made @ left @ right * scale[..., None, None]
            gammas.append(np.linalg.matrix_norm(ideal - made) / (ideal.shape[-2] * n_streams))
        return gammas[0], gammas[1]


def _beamform(
    H: ComplexArray, antennas: IntArray, method: hybrid.Beamformer, problem: Problem, energy: Any
) -> hybrid.Matrices:
    """Design for the kept rows ``H``. An outage gets the first chain's broadside beam."""
    live = (_checks.energies(H) if energy is None else energy) > 0
    if 0 < np.count_nonzero(live) == len(H):
        seen = replace(problem, rx_array=problem.rx_array[antennas])
        matrices = hybrid.feasible(H, method(H, seen), problem, hybrid.declared(method, "power"))
        return tuple(A[:, 0] if A.ndim > H.ndim else A for A in matrices)
    blank = []
    for end in problem.tx, problem.rx:
        blank.append(
            np.tile(end.project(np.eye(len(end.mask), end.n_rf, dtype=complex)), (len(H), 1, 1))
        )
        blank.append(np.zeros((*H.shape[:-2], end.n_rf, problem.n_streams), complex))
        blank[-1][..., 0, :] = 1
    if live.any():
        parts = _beamform(_checks.frozen(H[live]), antennas[live], method, problem, None)
        for matrix, part in zip(blank, parts, strict=True):
            matrix[live] = part
    return tuple(blank)


def _joint(H: ComplexArray, problem: Problem, method: hybrid.Beamformer) -> IntArray:
    """Equation (12): make a hybrid design for every subset, and keep the subset of the best."""
    n_rx, size = H.shape[-2], 1 + 1024 // _checks.with_band(H).shape[1]
    rows.refuse_if_endless(len(H), n_rx, problem.n_keep, limit=1e6)
    kept = np.empty((len(H), problem.n_keep), int)
    for b in tqdm(range(len(H)), unit="channel", delay=2, leave=False):
        subsets, highest = combinations(range(n_rx), problem.n_keep), -1.0
        while len(block := np.array(list(islice(subsets, size)))):
            candidates = _checks.frozen(np.moveaxis(H[b][..., block, :], -3, 0))
            matrices = _beamform(candidates, block, method, problem, None)
            f_rf, f_bb, w_rf, w_bb = map(_checks.with_band, matrices)
            band = Wideband(_checks.with_band(candidates))
            rates = link_rate(band, f_rf @ f_bb, w_rf @ w_bb, snr_db=problem.snr_db)
            if rates.max() > highest:
                kept[b], highest = block[rates.argmax()], rates.max()
    return kept


def power_rule(method: Any, power: str | None) -> str:
    """The rule that antennas are selected for: the one given, or else the method's own."""
    beamformer = _checks.pick("method", method, BEAMFORMERS)
    return power or hybrid.declared(beamformer, "power") or "waterfill"


def design_link(
    H: Channels,
    *,
    n_streams: int,
    n_rf: int | tuple[int, int],
    snr_db: float,
    n_antennas: int | None = None,
    method: str | hybrid.Beamformer = "coordinate",
    selection: rows.Selection = "swap",
    wiring: Any = "full",
    phase_bits: int | None = None,
    power: str | None = None,
    rx_array: ArrayLike | None = None,
    tx_array: ArrayLike | None = None,
    seed: Seed = 0,
) -> Link:
    """Choose receive antennas and the four matrices of a hybrid link.

    Parameters
    ----------
    H : (..., n_rx, n_tx)
        Channels, used at the scale given. An all-zero channel gets a feasible design of rate 0.
        For a `Wideband`, all subcarriers share the antennas and the analog matrices.
    n_rf
        RF chains at each end, or ``(at the transmitter, at the receiver)``.
    n_antennas
        Receive antennas to keep; None keeps all.
    method
        ``"coordinate"``, ``"mo-altmin"``, ``"pe-altmin"``, ``"somp"``, ``"sohrabi"``, ``"wang"``,
        ``"phase"``, ``"switches"``, ``"sic"``, ``"sdr-altmin"`` (for subarrays only), or a callable
        as described under `Problem`.
    selection
        Any method of `select_antennas`, or ``"joint"``, which tries ``method`` on every subset.
        Antennas are selected for the power rule that the design will use.
    wiring
        ``"full"``, ``"subarray"``, a boolean ``(antennas, chains)`` mask, or a pair of these for
        ``(the transmitter, the receiver)``. A receiver's rows are the antennas kept. See
        `mmbook.hardware.Hardware`.
    phase_bits
        Resolution of the phase shifters, 1 to 16; None is unlimited. Where a method's phases
        have to be rounded, its baseband is solved again.
    power
        ``"equal"`` or ``"waterfill"`` solves the baseband again, which makes a comparison of
        analog designs fair. None keeps the method's own; ``"coordinate"`` water-fills.
        An analog precoder of rank below ``n_streams`` shares all the power among fewer streams.
    rx_array, tx_array
        Element positions in wavelengths, by default `planar_array`. Of the built-in methods only
        ``"somp"`` depends on them.

    Examples
    --------
    >>> H = np.ones((4, 16))
    >>> round(float(design_link(H, n_streams=1, n_rf=1, snr_db=0).rate(H)), 3)  # log2(1 + 64)
    6.022
    """
    batch, count = _checks.channels(H, wide=True), _checks.count
    n_rx, n_tx = batch.H.shape[-2:]
    n_keep = count(
        "n_antennas", n_rx if n_antennas is None else n_antennas, 1, n_rx, "the rows of H"
    )
    n_streams = count("n_streams", n_streams, 1, min(n_keep, n_tx), "the smaller array")
    tx, rx = both_counts(n_rf)
    if power not in (None, "equal", "waterfill"):
        raise ValueError(f'power must be "equal", "waterfill" or None; got {power!r}')
    beamformer = _checks.pick("method", method, BEAMFORMERS)
    problem = Problem(
        n_keep=n_keep,
        n_streams=n_streams,
        snr_db=batch.level(snr_db),
        n_rf_tx=count("n_rf", tx, n_streams, n_tx, "n_streams to the transmit antennas"),
        n_rf_rx=count("n_rf", rx, n_streams, n_keep, "n_streams to the antennas kept"),
        rx_array=geometry("rx_array", rx_array, n_rx),
        tx_array=geometry("tx_array", tx_array, n_tx),
        phase_bits=None if phase_bits is None else count("phase_bits", phase_bits, 1, 16),
        power=power,
        seed=seed,
        wiring=both_ends(wiring, hybrid.declared(beamformer, "receiver")),
    )
    _ = problem.tx, problem.rx  # Wiring that cannot be built is refused before any work.
    selectors = SELECTORS | {"joint": lambda H, _: _joint(H, problem, beamformer)}
    selector = rows.selector("selection", selection, selectors, batch, n_keep)
    if n_keep < n_rx:
        antennas, _ = rows.choose(
            batch, selector, replace(problem, power=power_rule(method, power))
        )
    else:
        antennas = np.arange(n_rx)[None].repeat(len(batch.H), axis=0)
    kept, energy = rows.take_rows(batch.H, antennas), None if n_keep < n_rx else batch.energy
    matrices = _beamform(kept, antennas, beamformer, problem, energy)
    f_rf, f_bb, w_rf, w_bb = map(batch.restore, matrices)
    return Link(batch.restore(antennas), f_rf, f_bb, w_rf, w_bb, problem.snr_db, n_rx, problem)
