"""A plan for the pool: what each rule costs, and the fewest items to write."""
