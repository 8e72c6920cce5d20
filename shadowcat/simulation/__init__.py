"""Many examinees under one design or several, and the figures that come of it."""
