"""Finding a fleet's operating conditions from its settings."""

from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from lightning_rul.errors import require

MAX_CONDITIONS = 12
SAMPLE_ROWS = 2000
# The share of variance that distinct conditions may leave. A continuum leaves more.
UNEXPLAINED = 0.002


def find_conditions(settings: np.ndarray, count: int | None) -> np.ndarray:
    """[K, S] The cluster centres of standardised `settings` [N, S].

    Without a `count`, K is the least number of clusters that explains the settings, or else 1.
    They ascend by the first setting, and then by the next, so their numbers hold for any seed.
    """
    one_condition = np.zeros((1, settings.shape[1]), settings.dtype)
    sample_size = min(len(settings), SAMPLE_ROWS)
    points = np.random.default_rng(0).choice(settings, sample_size, replace=False)
    distinct = len(np.unique(points, axis=0)) if points.shape[1] else 1
    if count is not None:
        require(
            count <= distinct,
            f"conditions is {count}, but the settings take only {distinct} distinct values.",
        )
        return _cluster(points, count)[0] if count > 1 else one_condition

    most = min(distinct, MAX_CONDITIONS)
    # Trying the most clusters first spares a continuum all the other attempts.
    if most == 1 or _cluster(points, most)[1] >= UNEXPLAINED:
        return one_condition
    for clusters in range(2, most + 1):
        centres, unexplained = _cluster(points, clusters)
        if unexplained < UNEXPLAINED:
            break
    return centres


def _cluster(points: np.ndarray, count: int) -> tuple[np.ndarray, float]:
    """The centres of `count` clusters, and the share of the variance that they leave."""
    from sklearn.cluster import KMeans  # slow to import, and prediction needs none of it

    # On several threads the sums come in any order, and a busy machine makes each fit slow.
    with _thread_pools().limit(limits=1):
        kmeans = KMeans(count, init=_spread_out(points, count), n_init=1)
        kmeans.fit(points.astype(np.float64))
    total = len(points) * points.var(0, dtype=np.float64).sum()
    centres = kmeans.cluster_centers_.astype(points.dtype)
    return centres[np.lexsort(centres.round(1).T[::-1])], kmeans.inertia_ / total


def _spread_out(points: np.ndarray, count: int) -> np.ndarray:
    """Starting points far from each other. The library's random ones can miss a rare condition."""
    chosen = points[:1]
    for _ in range(count - 1):
        distance = np.square(points[:, None] - chosen).sum(2).min(1)
        chosen = np.vstack([chosen, points[distance.argmax()]])
    return chosen


@cache
def _thread_pools() -> ThreadpoolController:
    """Those of the libraries loaded so far. Finding them takes longer than a fit."""
    return ThreadpoolController()
