"""Optimises a kernel once, as a whole.

numba optimises each function and makes machine code of it, and then does both again within each
caller, and each caller's caller. A piece of a kernel is never called from Python, so here it stays
as LLVM instructions until the kernel is complete.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Flags
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

_DEFAULT_FLAGS = Flags().values()


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """A function with all that it calls, made into machine code only if its address is wanted."""

    _has_machine_code = False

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
        for callee in dict.fromkeys(self._linking_libraries):
            self._final_module.link_in(callee._get_module_for_linking(), preserve=True)
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> Any:
        if not self._has_machine_code and name in {f.name for f in self.get_defined_functions()}:
            self._ensure_finalized()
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
        # The same result as numba's, which it works out slowly at every operator.
        Flags.values = lambda flags: _DEFAULT_FLAGS | flags._values
        gc.disable()  # It would walk the compiler's millions of objects again and again.
        try:
            yield
        finally:
            del codegen._library_class, codegen.set_env, Flags.values
            if was_collecting:
                gc.enable()
