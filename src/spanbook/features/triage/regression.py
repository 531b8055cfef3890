"""Penalised regressions, solved by numpy's LAPACK, and the measure of a ranking."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits  # type: ignore[import-untyped]

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

_STEPS = 50
# The limit is the whole process's, so two threads that overlapped would not put it back.
_limiting = Lock()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS to one thread for a while. On matrices this small, more threads only burn CPU as they wait."""
    with _limiting, threadpool_limits(1, "blas"):
        yield


def ridge(gram: Floats, moments: Floats, penalty: float) -> Floats:
    """Solve a ridge regression, given X'X and X'y."""
    return np.asarray(np.linalg.solve(gram + penalty * np.eye(len(gram)), moments), np.float64)


def logistic(inputs: Floats, failed: Flags, prior: Floats, penalty: float) -> Floats:
    """Fit a logistic regression whose weights are drawn towards `prior`."""
    weights = prior.copy()
    # A fixed bound on the curvature makes every step safe, where Newton's own can overshoot.
    curvature = inputs.T @ inputs / 4
    for _ in range(_STEPS):
        slope = inputs.T @ (failed - sigmoid(inputs @ weights)) - penalty * (weights - prior)
        weights += ridge(curvature, slope, penalty)
    return weights


def sigmoid(log_odds: Floats) -> Floats:
    return np.asarray((1 + np.tanh(log_odds / 2)) / 2, np.float64)


def auroc(scores: Floats, failed: Flags) -> float:
    """The chance that a failed run scores above a passing one. A tie counts half."""
    passing = np.sort(scores[~failed])
    below = np.searchsorted(passing, scores[failed], "left") + np.searchsorted(passing, scores[failed], "right")
    return float(below.mean() / 2 / len(passing))
