"""The second process of a first run."""

import pickle
import subprocess
import sys

import cloudpickle
import pytest

import shadowcat as sc
from shadowcat.cli.second_core import second_process
from tests.cli.test_interrupts import EXAMPLE

_COMPARED = """
import gc, sys
from numba.core.registry import CPUDispatcher
import shadowcat as sc
from shadowcat.cli.second_core import compile_kernels

def loaded():
    kernels = [own for own in gc.get_objects() if type(own) is CPUDispatcher]
    ours = [own for own in kernels if not own.targetoptions.get("no_cpython_wrapper")]
    return {(own.__qualname__, signature) for own in ours for signature in own.signatures}

design = sc.Design.load(sys.argv[1])
compile_kernels(design, None)
ahead = loaded()
sc.compare(design, n=3)
print(len(ahead), sorted(name for name, _ in loaded() - ahead))
"""


def test_it_reaches_every_kernel_of_the_study():
    printed = subprocess.check_output([sys.executable, "-c", _COMPARED, EXAMPLE], text=True)
    count, missed = printed.strip().split(" ", 1)
    assert (int(count) > 5, missed) == (True, "[]")


@pytest.mark.parametrize("abandoned", [False, True])
def test_it_does_its_work_unless_the_command_has_gone(abandoned):
    with second_process() as process:
        pickle.dump(cloudpickle.dumps((sc.Design.load(EXAMPLE), ["shadow"])), process.stdin)
        process.stdin.close() if abandoned else process.stdin.flush()
        assert process.wait() == int(abandoned)
