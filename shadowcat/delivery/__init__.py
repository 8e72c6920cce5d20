"""A design, and one step of a test under it."""
