"""Translates the commonest statements of a kernel into fewer LLVM instructions than numba does.

numba copies an array's description to the stack at every index, and counts references to every
array in a tuple at every use. LLVM removes all that again, but writing and removing it takes most
of the time of compiling. What is not handled here is left to numba, and the meaning is the same.
"""

from collections import defaultdict
from typing import Any

from llvmlite import ir as llvm
from numba.core import cgutils, compiler, ir, lowering, typed_passes, types, untyped_passes
from numba.core.compiler_machinery import register_pass


class _Builder(llvm.IRBuilder):  # type: ignore[misc]
    def extract_value(self, aggregate: Any, index: Any, name: str = "") -> Any:
        """The member that was put there, if that is known, and otherwise an instruction."""
        path = list(index) if isinstance(index, tuple | list) else [index]
        known = aggregate
        while isinstance(known, llvm.InsertValue) and len(known.indices) == 1:
            if known.indices[0] == path[0]:
                return self.extract_value(known.value, path[1:]) if path[1:] else known.value
            known = known.aggregate
        return super().extract_value(aggregate, index, name)


class _Lower(lowering.Lower):  # type: ignore[misc]
    def setup_function(self, description: Any) -> None:
        super().setup_function(description)
        self.builder = _Builder(self.entry_block)
        self.call_helper = self.call_conv.init_call_helper(self.builder)

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        """A kernel that returns only numbers borrows Python's arrays, which is quicker."""
        result = self.fndesc.restype
        parts = result if isinstance(result, types.BaseTuple) else [result]
        scalars = types.Number | types.Boolean | types.NoneType
        context = self.context.subtarget(enable_nrt=not all(isinstance(p, scalars) for p in parts))
        context.create_cpython_wrapper(
            self.library, self.fndesc, self.env, self.call_helper, release_gil
        )

    # Arguments and their members. The caller holds these for the whole call, so they need no
    # place on the stack and no count of references.

    def extract_function_arguments(self) -> Any:
        arguments = super().extract_function_arguments()
        assigned = defaultdict(list)
        for block in self.blocks.values():
            for statement in block.find_insts(ir.Assign):
                assigned[statement.target.name].append(statement.value)
        self._only_value = {name: own[0] for name, own in assigned.items() if len(own) == 1}
        self._held: dict[str, Any] = {}
        for name in self._only_value:
            self._hold(name)
        return arguments

    def _hold(self, name: str) -> Any:
        """The variable's value if it is only ever one argument or a member of one, or else None."""
        if name in self._held:
            return self._held[name]
        source, value, kind = self._only_value.get(name), None, None
        if isinstance(source, ir.Arg):
            value, kind = self.fnargs[source.index], self.fndesc.argtypes[source.index]
        elif isinstance(source, ir.Var):
            value, kind = self._hold(source.name), self.typeof(source.name)
        elif isinstance(source, ir.Expr) and source.op == "exhaust_iter":
            value, kind = self._hold(source.value.name), self.typeof(source.value.name)
        elif isinstance(source, ir.Expr) and source.op in ("getattr", "static_getitem"):
            whole, members = self.typeof(source.value.name), self._hold(source.value.name)
            place = source.index if source.op == "static_getitem" else None
            if source.op == "getattr" and source.attr in getattr(whole, "fields", ()):
                place = whole.fields.index(source.attr)
            if members is not None and isinstance(whole, types.BaseTuple) and type(place) is int:
                value, kind = self.builder.extract_value(members, place % len(whole)), whole[place]
        if value is None or kind != self.typeof(name):
            return None
        self._held[name] = value
        return value

    def lower_inst(self, statement: Any) -> None:
        if not (isinstance(statement, ir.Assign) and statement.target.name in self._held):
            super().lower_inst(statement)

    def loadvar(self, name: str) -> Any:
        return self._held[name] if name in self._held else super().loadvar(name)

    def _alloca_var(self, name: str, kind: Any) -> None:
        if name not in self._held:
            super()._alloca_var(name, kind)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt and name not in self._held:
            super().delvar(name)

    # Elements of arrays.

    def lower_getitem(self, kind: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._address(array, index)) is None:
            return super().lower_getitem(kind, expr, array, index, signature)
        stored = self.typeof(array.name).dtype
        element = self.context.unpack_value(self.builder, stored, address)
        return self.context.cast(self.builder, element, stored, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> Any:
        if (address := self._address(array, index)) is None:
            return super().lower_setitem(array, index, value, signature)
        stored = self.typeof(array.name).dtype
        return self.context.pack_value(self.builder, stored, self._cast_var(value, stored), address)

    def _address(self, array: Any, index: Any) -> Any:
        """Of one number in a contiguous array; None if the index means anything else."""
        whole, kind = self.typeof(array.name), self.typeof(index.name)
        kinds = list(kind) if isinstance(kind, types.BaseTuple) else [kind]
        if self.context.enable_boundscheck or not (
            type(whole) is types.Array
            and isinstance(whole.dtype, types.Number | types.Boolean)
            and (whole.layout, whole.aligned, whole.ndim) == ("C", True, len(kinds))
            and whole.ndim > 0
            and all(isinstance(own, types.Integer) for own in kinds)
        ):
            return None
        build, field = self.builder, self.context.data_model_manager[whole].get_field_position
        parts, indices = self.loadvar(array.name), self.loadvar(index.name)
        shape, offset = build.extract_value(parts, field("shape")), None
        for axis, own in enumerate(kinds):
            size = build.extract_value(shape, axis)
            place = indices if own is kind else build.extract_value(indices, axis)
            place = self.context.cast(build, place, own, types.intp if own.signed else types.uintp)
            if own.signed:
                from_end = build.icmp_signed("<", place, place.type(0))
                place = build.select(from_end, build.add(place, size), place)
            offset = place if offset is None else build.add(build.mul(offset, size), place)
        return build.gep(build.extract_value(parts, field("data")), [offset])

    # Loops over a range.

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        build = self.builder
        if expr.op == "getiter" and self._has_unit_step(expr.value.name):
            start, stop, step = cgutils.unpack_tuple(build, self.loadvar(expr.value.name), 3)
            place, left = (
                cgutils.alloca_once_value(build, own) for own in (start, build.sub(stop, start))
            )
            return cgutils.make_anonymous_struct(build, [place, stop, step, left])
        if expr.op == "iternext" and isinstance(
            self.typeof(expr.value.name), types.RangeIteratorType
        ):
            place, _, step, left = cgutils.unpack_tuple(build, self.loadvar(expr.value.name), 4)
            value, count = build.load(place), build.load(left)
            build.store(build.add(value, step), place)
            build.store(build.sub(count, count.type(1), flags=["nsw"]), left)
            is_valid = build.icmp_signed(">", count, count.type(0))
            return cgutils.make_anonymous_struct(build, [value, is_valid])
        if expr.op in ("pair_first", "pair_second") and isinstance(
            kind, types.Integer | types.Boolean
        ):
            return build.extract_value(self.loadvar(expr.value.name), int(expr.op == "pair_second"))
        return super().lower_expr(kind, expr)

    def _has_unit_step(self, name: str) -> bool:
        call = self._only_value.get(name)
        if not (isinstance(call, ir.Expr) and call.op == "call" and len(call.args) in (1, 2)):
            return False
        return getattr(self.typeof(call.func.name), "typing_key", None) is range and not call.vararg


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "shadowcat_lowering"
    lowering_class = _Lower


class Compiler(compiler.Compiler):  # type: ignore[misc]
    """numba's compiler with this translation."""

    def define_pipelines(self) -> Any:
        (pipeline,) = super().define_pipelines()
        # These rewrite comprehensions and arithmetic on whole arrays, which a routine cannot have.
        idle = untyped_passes.InlineClosureLikes, typed_passes.NopythonRewrites
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text)
            for step, text in pipeline.passes
            if self.state.flags.nrt or step not in idle
        ]
        pipeline.finalize()
        return [pipeline]
