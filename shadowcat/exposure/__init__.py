"""Exposure limits, whether they can be met, and the methods that hold them."""
