"""The power of a set of channels: look at it, and take it out."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mmbook._checks import channels, energies, with_band
from mmbook._parallel import over_batch
from mmbook._types import BoolArray, ComplexArray, FloatArray
from mmbook.wideband import Channels


def mean_power(H: ComplexArray, per: str) -> FloatArray:
    """Mean element power of each link or user over the band, shaped to divide ``H``."""
    rows = H.shape[-2] if per == "user" else 1
    parts = H.reshape(-1, 1, H.shape[-2] * H.shape[-1] // rows)
    power = energies(parts).reshape(*H.shape[:-2], rows, 1) / parts.shape[2]
    return power.mean(axis=1, keepdims=True) if H.ndim == 4 else power


def unit_power(H: ComplexArray) -> ComplexArray:
    """`normalize` for a checked batch without outages."""
    return H * mean_power(np.ascontiguousarray(H), "link") ** -0.5


def normalize(H: Channels, per: str = "link", *, like: Channels | None = None) -> Any:
    """Scale channels to mean element power 1, which removes path loss. Outages stay zero.

    Parameters
    ----------
    per
        ``"link"`` scales each matrix and ``"user"`` each row. ``"set"`` uses one factor for
        everything, which keeps the differences in path loss; outages count in its mean.
        The subcarriers of a `Wideband` share a factor.
    like
        Take the factors from this array instead. Pass the true channel when ``H`` is its
        estimate, so that the two stay on one scale.

    Examples
    --------
    >>> normalize([[3e-6, 3e-6], [0, 0]], per="user").real.round(9).tolist()
    [[1.0, 1.0], [0.0, 0.0]]
    """
    if per not in ("link", "user", "set"):
        raise ValueError(f"per must be one of link, user, set; got {per!r}")
    batch = channels(H, wide=True)
    truth = batch if like is None else channels(like, "like", wide=True)
    if (truth.shape, truth.H.shape) != (batch.shape, batch.H.shape):
        wanted, got = (b.shape + b.H.shape[1:] for b in (batch, truth))
        raise ValueError(f"like must have the type and shape of H, {wanted}; got {got}")
    power = mean_power(truth.H, per)
    if per == "set" and power.size:
        power = power.mean()
    return batch.like(batch.H * np.where(power > 0, power, 1) ** -0.5)


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """What `summarize` finds. Print it, or use its arrays, which leave the outages out."""

    shape: tuple[int, ...]
    per: str
    outage: BoolArray  #: True for each link or user whose channel is all zero.
    gain_db: FloatArray  #: Mean element power of each of the others.
    #: Of each matrix, exp(entropy of its modes' shares of the energy): k equal modes give k.
    effective_rank: FloatArray
    top_share: FloatArray  #: The strongest mode's share of each matrix's energy.

    def __repr__(self) -> str:
        lines = [f"shape {self.shape}: {self.outage.size} {self.per}s"]
        lines.append(f"outages         {self.outage.sum()}")
        for name, values in (
            ("gain (dB)", self.gain_db),
            ("effective rank", self.effective_rank),
            ("top mode (%)", 100 * self.top_share),
        ):
            if values.size:
                low, median, high = np.percentile(values, [0, 50, 100])
                lines.append(f"{name:16}median {median:.1f}, from {low:.1f} to {high:.1f}")
        return "\n".join(lines)


def summarize(H: Channels, per: str = "link") -> Summary:
    """Outages, gain spread and effective rank of a set of channels.

    Outages and gains are those of each ``"link"`` or, row by row, each ``"user"``. A
    `Wideband` link has one of each figure: its modes' energies are averaged over the subcarriers.
    """
    if per not in ("link", "user"):
        raise ValueError(f"per must be link or user, got {per!r}")
    batch = channels(H, wide=True)
    power, band = mean_power(batch.H, per), with_band(batch.H)
    power = power.reshape(len(band), *band.shape[2:3] * (per == "user"))
    sigma = np.empty((*band.shape[:2], min(band.shape[2:])))
    over_batch(lambda block, out: np.copyto(out, np.linalg.svdvals(block)), (band, sigma))
    modes = np.mean(sigma[batch.energy > 0] ** 2, axis=1)
    share = modes / modes.sum(axis=1, keepdims=True)
    entropy = -np.vecdot(share, np.log(np.maximum(share, 1e-300)))
    outage, gain_db = np.asarray(batch.restore(power == 0)), 10 * np.log10(power[power > 0])
    shape = batch.shape + batch.H.shape[1:]
    return Summary(shape, per, outage, gain_db, np.exp(entropy), share[:, 0])
