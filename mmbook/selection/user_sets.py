"""Search for users under any precoder, also one whose analog stage depends on the whole set.

Nothing carries over from one set to the next. So each is precoded in full, and the searches take
every step for all the channels at once.
"""

from dataclasses import replace
from itertools import combinations, islice

import numpy as np

from mmbook._checks import frozen
from mmbook._kernels.search import TIE
from mmbook._parallel import chunks
from mmbook._types import ComplexArray, FloatArray, IntArray
from mmbook.beamforming.multiuser import precode, sum_rates
from mmbook.problem import Problem

Found = tuple[IntArray, FloatArray]


def rate_sets(H: ComplexArray, sets: IntArray, problem: Problem) -> FloatArray:
    """The sum rate of the users ``sets[b, i]`` on ``H[b]``, each with 1/N of the power."""
    n, snr_db = sets.shape[2], problem.snr_db + 10 * np.log10(sets.shape[2] / problem.n_keep)
    chains = n if str(problem.wiring[0]) == "full" else problem.n_rf_tx
    problem = replace(problem, n_keep=n, n_streams=n, n_rf_tx=chains, snr_db=snr_db)
    cells, users = np.arange(len(H)).repeat(sets.shape[1]), np.sort(sets).reshape(-1, n)
    rates = np.empty(len(users))
    for part in chunks(len(users), H[:1, ..., :n, :].size + 1):
        B = frozen(H[cells[part, None], ..., users[part], :].swapaxes(1, -2))
        rates[part] = sum_rates(B, *precode(B, problem), problem)
    return rates.reshape(sets.shape[:2])


def best_set(H: ComplexArray, sets: IntArray, problem: Problem) -> Found:
    """The best of the ``sets`` on each channel."""
    rates = rate_sets(H, sets, problem)
    return sets[np.arange(len(H)), rates.argmax(axis=1)], rates.max(axis=1)


def _best_addition(H: ComplexArray, kept: IntArray, taken: IntArray, problem: Problem) -> Found:
    free = (np.arange(H.shape[-2]) != taken[..., None]).all(axis=1)
    new = free.nonzero()[1].reshape(len(H), H.shape[-2] - taken.shape[1], 1)
    return best_set(H, np.dstack([kept[:, None].repeat(new.shape[1], axis=1), new]), problem)


def greedy(H: ComplexArray, problem: Problem) -> Found:
    """Add the best user each time."""
    kept = np.empty((len(H), 0), int)
    for _ in range(problem.n_keep):
        kept, rate = _best_addition(H, kept, kept, problem)
    return kept, rate


def swap(
    H: ComplexArray, problem: Problem, kept: IntArray, rate: FloatArray, settled: int = 0
) -> Found:
    """Offer each kept user's place in turn to the free ones, until none takes it.

    The last ``settled`` places are known to be well filled, as after `greedy` the last one is.
    """
    failures = np.full(len(H), settled)
    while problem.n_keep < H.shape[-2] and (going := failures < problem.n_keep).any():
        new, better = _best_addition(H[going], kept[going, 1:], kept[going], problem)
        gain = better > rate[going] * (1 + TIE)
        kept[going] = np.where(gain[:, None], new, np.roll(kept[going], -1, axis=1))
        rate[going] = np.where(gain, better, rate[going])
        failures[going] = np.where(gain, 1, failures[going] + 1)
    return kept, rate


def exhaustive(H: ComplexArray, problem: Problem) -> Found:
    """Rate every set, a block at a time."""
    kept, rate = np.empty((len(H), problem.n_keep), int), np.full(len(H), -1.0)
    sets = combinations(range(H.shape[-2]), problem.n_keep)
    while block := list(islice(sets, 1 + 2**18 // (len(H) + 1))):
        new, better = best_set(H, np.tile(block, (len(H), 1, 1)), problem)
        kept[better > rate], rate = new[better > rate], np.maximum(better, rate)
    return kept, rate
