"""Branch and bound on a dual simplex that starts from the last round; see docs/solvers.md."""
