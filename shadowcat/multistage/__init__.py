"""Assembles multistage panels, finds their routing, and measures their precision."""
