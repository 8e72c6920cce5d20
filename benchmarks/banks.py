"""Banks drawn afresh for the benchmarks."""

import numpy as np
import pandas as pd

import shadowcat as sc


def generated(n: int, dimensions: int, length: int, correlation: float, seed: int) -> sc.Design:
    """3PL items, some cross-loading, with quotas on format and depth but not on dimension."""
    rng = np.random.default_rng(seed)
    slopes = rng.uniform(0.2, 0.8, (n, dimensions)) * (
        rng.random((n, dimensions)) < 0.4 / dimensions
    )
    slopes[np.arange(n), rng.integers(dimensions, size=n)] = rng.lognormal(0.2, 0.35, n)
    items = pd.DataFrame(slopes, columns=[f"a{k + 1}" for k in range(dimensions)]).assign(
        d=-np.linalg.norm(slopes, axis=1) * rng.normal(0, 1.1, n),
        g=rng.uniform(0.05, 0.25, n),
        FORMAT=rng.integers(3, size=n),
        DEPTH=rng.integers(3, size=n),
        SECONDS=rng.uniform(30, 90, n).round(),
    )
    rules = [
        sc.Length(length),
        sc.Count(by="FORMAT", min="28%", max="38%"),
        sc.Count(by="DEPTH", min="28%", max="38%"),
        sc.Sum("SECONDS", max=58 * length),
    ]
    covariance = correlation + (1 - correlation) * np.eye(dimensions)
    return sc.Design(sc.Bank.from_frame(items), rules, prior={"covariance": covariance})
