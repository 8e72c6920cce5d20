"""Ctrl-C as a terminal sends it: to the command and to all of its children."""

import os
import signal
import sys
import threading
import time

import numpy as np
import psutil
import pytest
from joblib import cpu_count

import shadowcat as sc
from shadowcat_solvers import Limits, ProgramBuilder, open_solver
from shadowcat_solvers.branch_and_bound.solver import BranchAndBound
from shadowcat_solvers.interrupts import has_background_work, interruptible
from tests.support import EXAMPLE

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="it sends POSIX signals")


def until(condition):
    """The limit only ends a test that would otherwise hang."""
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


def interrupt_soon(seconds):
    threading.Timer(seconds, os.kill, [os.getpid(), signal.SIGINT]).start()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.parametrize("case", ["alone", "workers", "compiling"])
def test_a_command_ends_with_130_and_leaves_nothing(case, tmp_path):
    out, log = tmp_path / "out", tmp_path / "log"
    arguments = ["simulate", EXAMPLE, "-n", "1000000", "--out", out]
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")} if case == "compiling" else {}
    with log.open("w") as errors:
        command = psutil.Popen(
            [sys.executable, "-m", "shadowcat", *arguments, *["--workers=2"] * (case == "workers")],
            stderr=errors,
            env=os.environ | cache,
            start_new_session=True,
        )
    try:
        until(
            lambda: "Compiling" in log.read_text() if cache else any(out.glob(".*/responses.csv"))
        )
        if cache and cpu_count() > 1:  # A second process then compiles too.
            until(command.children)
        children = command.children(recursive=True)
        assert len(children) >= 2 * (case == "workers")
        os.killpg(command.pid, signal.SIGINT)
        assert command.wait(60) == 130
    finally:
        if is_running(command):
            os.killpg(command.pid, signal.SIGKILL)
    until(lambda: not any(map(is_running, children)))
    assert "Traceback" not in log.read_text()
    assert "Warning" not in log.read_text()
    assert not out.exists()
    assert not list(tmp_path.glob("cache/**/search*.nbc"))  # It did not wait for the compiler.


@pytest.mark.parametrize("engine", [BranchAndBound, "scip", "cp-sat", "cbc"])
def test_a_search_that_would_take_hours_is_stopped(engine):
    rng, builder = np.random.default_rng(1), ProgramBuilder()
    columns = builder.add_columns(50)
    for row in rng.integers(1, 100, (6, 50)):  # Cornuejols and Dawande's market split.
        builder.add_row("split", columns, row, row.sum() // 2, row.sum() // 2)
    program = builder.build()
    solver, round_ = open_solver(engine, program), program.round(rng.random(50))
    solver.solve(round_, Limits(nodes=1))
    with pytest.raises(KeyboardInterrupt), interruptible():
        interrupt_soon(0.3)
        solver.solve(round_, Limits(nodes=10**9))
    until(lambda: not has_background_work())
    assert not [child for child in psutil.Process().children() if child.name() == "cbc"]


def test_in_python_it_is_a_keyboard_interrupt_wherever_it_falls():
    design = sc.Design.load(EXAMPLE)
    before = sc.simulate(design, 3).responses
    for delay in np.linspace(0.001, 0.05, 12):

        def progress(name, done, total, delay=delay):
            if not done:
                interrupt_soon(delay)

        with pytest.raises(KeyboardInterrupt):
            sc.simulate(design, 20_000, progress=progress)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert sc.simulate(design, 3).responses.equals(before)


def test_an_interrupt_in_a_finaliser_is_not_lost():
    class Interrupting:
        def __del__(self):
            signal.raise_signal(signal.SIGINT)

    reached = []
    with pytest.raises(KeyboardInterrupt), interruptible():
        Interrupting()
        reached.append(True)
    assert not reached
