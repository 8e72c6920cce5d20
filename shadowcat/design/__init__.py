"""A design: loading, packing and checking it, and preparing it to give tests."""
