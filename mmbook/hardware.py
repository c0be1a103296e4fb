"""One end of a radio: which analog matrices it can make, and the power that it draws."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mmbook._checks import from_db, frozen, number
from mmbook._types import BoolArray, ComplexArray, FloatArray

Wiring = str | BoolArray
SLACK = 1e-3  # A method may miss a constraint by this share, as single precision does.


def phases(Y: ComplexArray) -> ComplexArray:
    """ph(Y): each entry over its modulus, and 1 for 0."""
    Y = Y + 1e-150
    return Y * (1 / abs(Y))


class Parts(NamedTuple):
    """What each part draws, in milliwatts. The bibliography has the sources of the defaults."""

    pa_mw: float = 268.0  #: A power amplifier, before any of its output.
    lna_mw: float = 136.0  #: A low-noise amplifier.
    chain_mw: float = 1165.0  #: Mixer, oscillator, filter and amplifier, 45, and two converters.
    shifter_mw: float | None = None  #: By default 10 for one bit, 21 for two, and 42 for more.
    splitter_mw: float = 19.5  #: A splitter or a combiner.
    switch_mw: float = 5.0  #: An antenna switch.
    pa_efficiency: float = np.pi / 4  #: Radiated watts for each further watt into the amplifiers.


@lru_cache(maxsize=32)
def _named(n_antennas: int, n_rf: int, wiring: str) -> tuple[BoolArray, FloatArray]:
    if wiring not in ("full", "subarray", "switches"):
        raise ValueError(f'wiring must be "full", "subarray", "switches" or a mask; got {wiring!r}')
    runs = np.diff(np.arange(n_rf + 1) * n_antennas // n_rf)
    blocks = np.repeat(np.eye(n_rf, dtype=bool), runs, axis=0)
    return _masked(n_antennas, n_rf, blocks | (wiring != "subarray"))


def _masked(n_antennas: int, n_rf: int, wiring: Any) -> tuple[BoolArray, FloatArray]:
    mask = np.asarray(wiring)
    if mask.shape != (n_antennas, n_rf):
        raise ValueError(
            f"a wiring mask must have shape (antennas, chains), here {(n_antennas, n_rf)}, got "
            f"{mask.shape}. For ends that differ, pass wiring=(transmitter's, receiver's)."
        )
    if not np.isin(mask, (0, 1)).all():
        raise ValueError("a wiring mask must hold only True and False")
    if not (counts := (mask := mask == 1).sum(axis=0)).all():
        raise ValueError(f"the wiring mask leaves chain {counts.argmin()} unused, with no antenna")
    return frozen(mask, np.bool_), frozen(mask / np.sqrt(counts), np.float64)


def both_counts(n_rf: Any) -> Any:
    """The transmitter's chains and the receiver's, from one number or a pair."""
    return n_rf if isinstance(n_rf, tuple | list) and len(n_rf) == 2 else (n_rf, n_rf)


def both_ends(wiring: Any, receiver: str | None = None) -> tuple[Any, Any]:
    """The transmitter's wiring and the receiver's, which a method may need to be ``receiver``."""
    ends = wiring if isinstance(wiring, tuple | list) and len(wiring) == 2 else ()
    if ends and all(isinstance(end, str) or np.ndim(end) == 2 for end in ends):
        return ends[0], ends[1]
    return wiring, receiver or wiring


class Hardware:
    """The antennas of one end, its RF chains, and what joins them.

    Parameters
    ----------
    wiring
        ``"full"`` puts a phase shifter between every antenna and every chain. ``"subarray"`` gives
        each chain a run of consecutive antennas, as equal as the count allows. ``"switches"``
        connects each chain to any one antenna. A boolean ``(n_antennas, n_rf)`` mask says where
        the phase shifters are.

    Examples
    --------
    >>> Hardware(4, 2, "subarray").mask.T.astype(int).tolist()
    [[1, 1, 0, 0], [0, 0, 1, 1]]
    """

    mask: BoolArray  #: True where an antenna can reach a chain.
    moduli: FloatArray  #: Of the entries of an analog matrix, whose columns have norm 1.

    def __init__(
        self, n_antennas: int, n_rf: int, wiring: Any = "full", phase_bits: int | None = None
    ) -> None:
        if not 0 < n_rf <= n_antennas:
            raise ValueError(f"{n_rf} chains cannot be wired to {n_antennas} antennas")
        named = isinstance(wiring, str)
        self.mask, self.moduli = (_named if named else _masked)(n_antennas, n_rf, wiring)
        self.n_rf, self.phase_bits = n_rf, phase_bits
        self.switched = named and wiring == "switches"
        self.full = wiring == "full" if named else bool(self.mask.all())

    def project(self, Y: ComplexArray, chains: Any = slice(None)) -> ComplexArray:
        """The analog matrix nearest each ``(..., n_antennas, n_rf)`` matrix Y, or some columns."""
        if self.switched:
            strongest = abs(Y[..., chains]).argmax(axis=-2, keepdims=True)
            return (strongest == np.arange(len(self.mask))[:, None]).astype(complex)
        Y, moduli = Y[..., chains], self.moduli[:, chains]
        if self.phase_bits is None:
            return phases(Y) * moduli
        step = 2 * np.pi / 2**self.phase_bits
        return np.exp(1j * step * np.rint(np.angle(Y) / step)) * moduli

    def checked(self, name: str, X: ComplexArray) -> ComplexArray:
        """X with its phases rounded. Moduli that this hardware cannot make are an error."""
        X = np.asarray(X, complex)
        moduli = abs(self.project(X)) if self.switched else self.moduli
        if not abs(abs(X) - moduli).max(initial=0) < SLACK / np.sqrt(len(self.mask)):
            rule = "modulus 1/sqrt(antennas on their chain), and be 0 where there is no wire"
            rule = "the values 0 and 1, one 1 for each chain" if self.switched else rule
            raise ValueError(
                f"the beamformer broke a constraint: the entries of {name} must have {rule}"
            )
        return self.project(X)

    def random(self, rng: np.random.Generator) -> ComplexArray:
        """An analog matrix drawn uniformly."""
        return self.project(rng.normal(size=(*self.mask.shape, 2)).view(complex)[..., 0])

    def sending(self, tx_power_dbm: float, parts: dict[str, float]) -> tuple[float, Parts]:
        """The `watts` of a transmitter that radiates this power, and the `Parts`, checked."""
        draws = Parts(**{k: number(k, value, 0, 1e9) for k, value in parts.items()})
        efficiency = number("pa_efficiency", draws.pa_efficiency, 1e-6, 1)
        radiated = from_db("tx_power_dbm", tx_power_dbm) / 1e3
        return self.watts(draws.pa_mw, draws) + radiated / efficiency, draws

    def watts(self, amplifier_mw: float, parts: Parts) -> float:
        """The power that this end draws, with one amplifier for each antenna in use.

        A chain with one antenna needs neither a phase shifter nor a combiner, so a chain for
        every antenna is a digital radio.
        """
        mask = np.eye(self.n_rf, dtype=bool) if self.switched else self.mask
        antennas, chains = mask.sum(axis=0), mask.sum(axis=1)  # Of each chain, and each antenna.
        shifter_mw = {1: 10.0, 2: 21.0}.get(self.phase_bits or 0, 42.0)
        shifter_mw = shifter_mw if parts.shifter_mw is None else parts.shifter_mw
        total = (chains > 0).sum() * amplifier_mw + antennas[antennas > 1].sum() * shifter_mw
        total += ((antennas > 1).sum() + (chains > 1).sum()) * parts.splitter_mw
        return float(total + self.n_rf * (parts.chain_mw + self.switched * parts.switch_mw)) / 1e3
