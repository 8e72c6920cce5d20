"""Shortens the time that numba takes to compile the kernels."""
