"""What a method is told besides the channel."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mmbook._types import FloatArray, Seed
from mmbook.hardware import Hardware, Wiring


@dataclass(frozen=True, eq=False)
class Problem:
    """The second argument of every selector and beamformer, ``method(H, problem)``.

    ``H`` is read-only, ``(batch, rows, n_tx)`` and free of outages. A selector returns
    ``(batch, n_keep)`` row indices. A beamformer sees the kept rows only, and returns
    ``(f_rf, f_bb, w_rf, w_bb)``, or ``(f_rf, w_rf)`` to be given the best baseband for them.

    For a `Wideband`, ``H`` and the basebands have a subcarrier axis after the batch axis.
    ``problem.tx.project`` and ``problem.rx.project`` make any matrix a valid analog one.
    """

    n_keep: int  #: Antennas or users to keep.
    n_streams: int  #: Data streams. With users, one each.
    snr_db: float  #: Total transmit power over the noise power at one antenna.
    n_rf_tx: int  #: RF chains at the transmitter.
    n_rf_rx: int  #: RF chains at the receiver.
    #: Positions of the rows in wavelengths, ``(rows, 3)`` for an antenna selector,
    #: ``(batch, rows, 3)`` for a beamformer. Users have none, and get ``(0, 3)``.
    rx_array: FloatArray
    tx_array: FloatArray  #: Positions of the columns in wavelengths, ``(n_tx, 3)``.
    phase_bits: int | None = None  #: Phase-shifter resolution; None is unlimited.
    power: str | None = None  #: ``"equal"``, ``"waterfill"``, or None for the method's own.
    precoder: Any = "phased-zf"  #: The name or callable that will precode for the selected users.
    max_nodes: int | None = None  #: Budget of branch-and-bound; None is its default.
    seed: Seed = 0  #: For methods that draw random numbers.
    wiring: tuple[Wiring, Wiring] = ("full", "full")  #: The transmitter's and the receiver's.

    @property
    def snr(self) -> float:
        """``snr_db`` as a ratio."""
        return float(10 ** (self.snr_db / 10))

    @cached_property
    def tx(self) -> Hardware:
        """What the transmitter can do."""
        return Hardware(len(self.tx_array), self.n_rf_tx, self.wiring[0], self.phase_bits)

    @cached_property
    def rx(self) -> Hardware:
        """What the receiver can do, on the antennas that it keeps."""
        return Hardware(self.n_keep, self.n_rf_rx, self.wiring[1], self.phase_bits)
