"""The calling contract of a beamformer, and the check that every design must pass."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from mmbook._checks import count, frozen, number, with_band
from mmbook._kernels.streams import Settings
from mmbook._types import ComplexArray
from mmbook.beamforming.baseband import Matrices, best_baseband, full_power
from mmbook.hardware import SLACK
from mmbook.problem import Problem

Beamformer = Callable[..., Any]
NAMES = ("f_rf", "f_bb", "w_rf", "w_bb")


def built_in(power: str = "equal", receiver: str | None = None) -> Callable[[Any], Any]:
    """Let a method that is written for a band take narrowband channels too.

    ``power`` is the rule of its own baseband, which antennas are selected for. ``receiver`` is a
    wiring that it needs there.
    """

    def wrap(method: Beamformer) -> Beamformer:
        @wraps(method)
        def on_band(H: ComplexArray, problem: Problem, *arguments: Any, **options: Any) -> Matrices:
            if problem.tx.switched or problem.rx.switched != bool(receiver):
                raise ValueError(f"{method.__name__} cannot serve the wiring {problem.wiring}")
            answer = method(with_band(H := frozen(H)), problem, *arguments, **options)
            return tuple(A[:, 0] if A.ndim > H.ndim else A for A in answer)

        vars(on_band)["declared"] = {"power": power, "receiver": receiver}
        return on_band

    return wrap


def declared(method: Beamformer, name: str) -> Any:
    """An argument of `built_in`, also through ``functools.partial``; None for other methods."""
    return getattr(getattr(method, "func", method), "declared", {}).get(name)


def settings(problem: Problem, max_iterations: int, tolerance: float) -> Settings:
    """What a kernel needs of a problem, and the checked limits of its iteration."""
    limits = (
        count("max_iterations", max_iterations, 0, 2**62),
        number("tolerance", tolerance, 0, 1e9),
    )
    waterfill = problem.power != "equal"
    return Settings(problem.n_streams, problem.snr, waterfill, problem.phase_bits or 0, *limits)


def feasible(H: ComplexArray, answer: Any, problem: Problem, own: str | None) -> Matrices:
    """Check a beamformer's answer, and apply ``phase_bits`` and ``power`` to it.

    ``own`` is the power rule of a `built_in` method, whose constraints the tests check instead.
    """
    if own and not problem.phase_bits:
        if len(answer) == 4 and not problem.power:
            return tuple(answer)
        f_rf, w_rf = answer[:: len(answer) // 2]
        return best_baseband(with_band(H), f_rf, w_rf, problem, problem.power or own)
    if not isinstance(answer, tuple | list) or len(answer) not in (2, 4):
        raise ValueError("the beamformer must return (f_rf, f_bb, w_rf, w_bb) or (f_rf, w_rf)")
    given = dict(zip(NAMES[:: 4 // len(answer)], map(np.asarray, answer), strict=True))
    for name, matrix in given.items():
        end = problem.tx if name[0] == "f" else problem.rx
        shape = (*H.shape[:-2], end.n_rf, problem.n_streams)
        if matrix.shape != (shape := shape if "bb" in name else (len(H), *end.mask.shape)):
            raise ValueError(
                f"the beamformer must return {name} of shape {shape}, got {matrix.shape}"
            )
    f_rf = problem.tx.checked("f_rf", given["f_rf"])
    w_rf = problem.rx.checked("w_rf", given["w_rf"])
    H = with_band(H)
    if len(answer) == 2 or problem.power:
        return best_baseband(H, f_rf, w_rf, problem, problem.power or own or "waterfill")
    f_bb, w_bb = (with_band(given[name]).astype(complex) for name in ("f_bb", "w_bb"))
    power = np.linalg.matrix_norm(given["f_rf"][:, None] @ f_bb) ** 2
    moved = np.zeros(len(H), bool)
    for name, X in (("f_rf", f_rf), ("w_rf", w_rf)) if problem.phase_bits else ():
        moved |= abs(X - given[name]).max(axis=(1, 2)) > 1e-6
    if not (abs(power[~moved] / problem.n_streams - 1) < SLACK).all():
        raise ValueError(
            "the beamformer broke a constraint: f_rf @ f_bb must have squared norm n_streams"
        )
    if not np.isfinite(w_bb[~moved]).all():
        raise ValueError("the beamformer broke a constraint: w_bb must be finite")
    if moved.any():  # Its baseband was for the phases before rounding.
        _, f_bb[moved], _, w_bb[moved] = best_baseband(
            H[moved], f_rf[moved], w_rf[moved], problem, "equal"
        )
    return f_rf, full_power(f_rf, f_bb), w_rf, w_bb
