"""Multistage panels that were assembled beforehand: their tables, and their delivery."""
