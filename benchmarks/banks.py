"""Designs drawn afresh for the benchmarks."""

import numpy as np

import shadowcat as sc


def generated(
    n: int, dimensions: int, length: int, correlation: float, seed: int, **bank
) -> sc.Design:
    """With quotas on topic and depth but not on dimension; and on any passages and enemies."""
    rules = [
        sc.Length(length),
        sc.Count(by="TOPIC", min="22%", max="28%"),
        sc.Count(by="DEPTH", min="28%", max="38%"),
        sc.Sum("SECONDS", max=58 * length),
    ]
    if bank.get("passages"):
        rules += [sc.Count(of="passages", min=2, max=2), sc.PerPassage(min=4, max=6)]
    if bank.get("enemies"):
        rules.append(sc.Enemies(by="FAMILY"))
    covariance = correlation + (1 - correlation) * np.eye(dimensions)
    drawn = sc.generate_bank(n, dimensions=dimensions, seed=seed, **bank)
    return sc.Design(drawn, rules, prior={"covariance": covariance})
