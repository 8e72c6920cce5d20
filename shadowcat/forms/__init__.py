"""Fixed forms and parallel pools, from the blueprint of an adaptive test."""
