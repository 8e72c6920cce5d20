"""Compiled kernels do what the same functions do in plain Python."""

import subprocess
import sys
from functools import partial
from typing import NamedTuple

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from shadowcat_solvers.compiled import allocating, inlined, kernel, routine


class Pair(NamedTuple):
    first: np.ndarray
    second: np.ndarray
    swapped: bool


@inlined
def _put(cube, i, j, value):
    cube[i, j, -1] += value


@routine
def _loops(start, stop, places):
    total = last = 0
    for last in range(start, stop):
        total += last * last
    for k in range(stop, start, -2):
        total += 100 * k
    for k in range(places[0], places[1]):
        total += 10_000 * k
    for k in range(stop):
        total += 1_000_000 * k
    return total, last


def indexed(cube, flags, places, start, stop):
    for i in range(-len(cube), len(cube)):
        _put(cube, i, places[0], i)
        _put(cube, -1, i, 0.5)
        flags[i] = cube[i, 0, 0] > 10
        cube[i][1][0] = flags[i - 1 if i > 0 else i]
    places[-1] = 7.9
    column = cube[:, 1, 1]  # Not contiguous.
    column[-1] = cube.T[0, 1, 2]
    return _loops(start, stop, places)


@allocating
def _chosen(pair):
    first, second, swapped = pair
    if swapped:
        first = second
    return first


def members(pair):
    made = Pair(pair.first + 1, pair[-2], not pair.swapped)
    kept = [_chosen(made), _chosen(pair), pair.second]
    pair = made
    return kept[0], kept[1], kept[2], pair.first


_indexed, _members = kernel(indexed), kernel(members)


@pytest.mark.parametrize(("start", "stop"), [(0, 0), (0, 1), (2, 9), (-4, 3), (5, 2), (-1, -6)])
def test_indices_and_ranges(start, stop):
    def arrays():
        cube = np.arange(36.0).reshape(3, 4, 3)
        return cube, np.zeros(3, bool), np.array([1, 4, 0], np.uint32)

    ours, plain = arrays(), arrays()
    assert _indexed(*ours, start, stop) == indexed(*plain, start, stop)
    for own, expected in zip(ours, plain, strict=True):
        np.testing.assert_array_equal(own, expected)


@pytest.mark.parametrize("swapped", [False, True])
def test_arrays_in_tuples_are_neither_lost_nor_leaked(swapped):
    pair = Pair(np.arange(3.0), np.ones(3), swapped)
    _members(pair)
    _nrt_python.memsys_enable_stats()
    try:
        before = rtsys.get_allocation_stats()
        np.testing.assert_array_equal(_members(pair), members(pair))
        made, freed, *_ = np.subtract(rtsys.get_allocation_stats(), before)
    finally:
        _nrt_python.memsys_disable_stats()
    assert made == freed > 0


def test_a_programs_own_functions_can_use_what_numba_compiled_for_a_kernel():
    def spread(size):
        return np.full(max(size, 2), np.int16(3)).sum()

    options = {"error_model": "numpy", "fastmath": {"reassoc", "contract"}}
    assert kernel(spread)(4) == numba.njit(**options)(spread)(4) == numba.njit(spread)(4) == 12


_KERNEL = """
import time
from pathlib import Path
from numba.extending import overload
from shadowcat_solvers.compiled import kernel, on_first_compile

def held(x): ...

@overload(held)
def _(x):  # This runs within the compiler, which then goes on only when the test says so.
    while not Path("go").exists():
        time.sleep(0.01)
    return lambda x: x + 1

@kernel
def following(x):
    return held(x)

look = following._cache._load_overload

def look_and_tell(*signature):
    found = look(*signature)
    print("missing" if found is None else "found", flush=True)
    return found

following._cache._load_overload = look_and_tell
with on_first_compile(lambda: print("compiling", flush=True)):
    print(following(1))
"""


def test_a_process_waits_for_the_kernel_that_another_is_compiling(tmp_path):
    (tmp_path / "script.py").write_text(_KERNEL)
    command = [sys.executable, "script.py"]
    start = partial(subprocess.Popen, command, cwd=tmp_path, stdout=subprocess.PIPE, text=True)
    with start() as first:
        try:
            assert "compiling\n" in iter(first.stdout.readline, "")
            second = start()
            assert second.stdout.readline() == "missing\n"
        finally:
            (tmp_path / "go").touch()
        assert second.communicate()[0].split() == ["found", "2"]
