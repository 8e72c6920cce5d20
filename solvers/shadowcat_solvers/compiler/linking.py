"""Optimises a kernel once, as a whole.

numba optimises each function and makes machine code of it, and then does both again within each
caller, and each caller's caller. A piece of a kernel is never called from Python, so here it stays
as LLVM instructions until the kernel is complete.
"""

import gc
import operator
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import TopologicalSorter
from typing import Any

from llvmlite import binding as llvm
from numba.core import types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_MOST_BLOCKS_INLINED = 24  # About five loops.
_OPERATIONS = {*filter(callable, vars(operator).values()), abs, int, len, max, min, range}
_ON_ARRAYS = {operator.getitem, operator.setitem, len}
_signatures: dict[Any, Any] = {}


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A function with all that it calls, made into machine code only if its address is wanted."""

    _has_machine_code = False

    def add_ir_module(self, module: Any) -> None:
        # LLVM would copy into its caller whatever is called once, and is slow on long functions.
        for function in module.functions:
            is_long = len(function.blocks) > _MOST_BLOCKS_INLINED
            if is_long and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        if module.name != "cfunc_wrapper":  # numba's own functions have one, which nothing calls.
            super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        """Only shrink them, since they are copied into every caller."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()
        passes.run(module, self._codegen._pass_builder())

    def finalize(self) -> None:
        self._finalized = True
        gc.collect(0)  # What the last function left, while it is still in the processor's cache.

    def _get_module_for_linking(self) -> Any:
        """With all that it calls, as numba expects when a program's own function calls it."""
        module = super()._get_module_for_linking()
        return module if self._has_machine_code else self._with_callees(module.clone())

    def _with_callees(self, module: Any) -> Any:
        callees, waiting = {}, [self]
        while waiting:
            if (library := waiting.pop()) not in callees:
                is_whole = getattr(library, "_has_machine_code", True)
                callees[library] = [] if is_whole else library._linking_libraries
                waiting += callees[library]
        # Callers go first, because a function is linked in only if a call to it is there.
        for library in list(TopologicalSorter(callees).static_order())[-2::-1]:
            module.link_in(JITCodeLibrary._get_module_for_linking(library), preserve=True)
        return module

    def get_pointer_to_function(self, name: str) -> Any:
        if not self._has_machine_code and name in {f.name for f in self.get_defined_functions()}:
            self._ensure_finalized()
            self._with_callees(self._final_module)
            self._optimize_final_module()
            self._finalize_final_module()
            self._has_machine_code = True
        return super().get_pointer_to_function(name)

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            # LLVM drops the arguments that an internal function does not use, which are most of a
            # tuple of arrays. It knows numba's counting of references by name, so that must stay.
            if function.linkage == llvm.Linkage.linkonce_odr and function.name[:4] != "NRT_":
                function.linkage = llvm.Linkage.internal
        tuning = llvm.create_pipeline_tuning_options(3)
        tuning.loop_vectorization, tuning.slp_vectorization = True, False
        tuning.loop_unrolling = False  # The loops are short, or vectorised; it gains them nothing.
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


def _signature(function: Any, context: Any, kinds: Any, named: Any) -> Any:
    """The type of a call, remembered for simple operations, since numba searches long for it."""
    find = types.functions.BaseFunction.get_call_type
    on_numbers = all(isinstance(kind, types.Number | types.Boolean) for kind in kinds)
    if named or function.typing_key not in (_OPERATIONS if on_numbers else _ON_ARRAYS):
        return find(function, context, kinds, named)
    if (key := (function, *kinds)) not in _signatures:
        _signatures[key] = find(function, context, kinds, named)
    return _signatures[key]


@contextmanager
def as_a_whole() -> Iterator[None]:
    """Compile so within this block. Its lock keeps a program's own use of numba out meanwhile."""
    with global_compiler_lock:
        codegen = cpu_target.target_context.codegen()
        if codegen._library_class is _Library:  # One kernel calls another.
            yield
            return
        cpu_target.target_context.refresh()  # This compiles numba's runtime, in the usual way.
        set_env, was_collecting = codegen.set_env, gc.isenabled()
        codegen._library_class = _Library
        # A function without machine code has no place for the address of its Python globals.
        codegen.set_env = lambda name, env: (
            codegen._engine.is_symbol_defined(name) and set_env(name, env)
        )
        types.Function.get_call_type = _signature
        gc.disable()  # It would walk the compiler's millions of objects again and again.
        try:
            yield
        finally:
            del codegen._library_class, codegen.set_env, types.Function.get_call_type
            if was_collecting:
                gc.enable()
