"""How a kernel becomes machine code. It uses Numba's insides, as ``numba_internals.py`` does.

Numba gives every function a Python wrapper and machine code of its own, and optimises all that it
calls over again. For moves made of many short functions, that is most of the time to compile. Here
a function that only kernels call stays LLVM code. A kernel that Python calls links in all that it
needs, once, and is then optimised as a whole.
"""

import functools
import gc
from collections.abc import Callable
from graphlib import TopologicalSorter

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler, CompileResult, Flags


class _Flags(Flags):
    """Options that count as equal if Numba's own functions inherit the same from them.

    Numba compiles ``np.empty`` and the like again for every caller whose options differ at all.
    """

    def values(self) -> dict[str, object]:
        names = "nrt", "fastmath", "error_model", "forceinline", "boundscheck"
        return {name: getattr(self, name) for name in names}

    def __hash__(self) -> int:
        return hash((self.nrt, self.forceinline))


class CalleeCompiler(Compiler):
    """Makes code for other kernels to link."""

    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        """Compile `function` as far as LLVM code."""
        state, context = self.state, self.state.targetctx
        state.library = _CalleeLibrary(context.codegen(), function.__qualname__)
        state.flags = _Flags(state.flags)
        state.flags.no_compile = True
        result = super().compile_extra(function)
        handle = functools.partial(function)  # Callers look the code up by this object.
        context.insert_user_function(handle, result.fndesc, [result.library])
        return result._replace(entry_point=handle)


class KernelCompiler(Compiler):
    """Makes machine code."""

    def compile_extra(self, function: Callable[..., object]) -> CompileResult:
        """Compile `function` with all that it calls."""
        state = self.state
        state.library = _KernelLibrary(state.targetctx.codegen(), function.__qualname__)
        state.library.enable_object_caching()
        state.flags = _Flags(state.flags)
        if gc.get_freeze_count():  # That is somebody else's to undo.
            return super().compile_extra(function)
        gc.freeze()  # Or the collector would walk through all of PyMC, time and again.
        try:
            return super().compile_extra(function)
        finally:
            gc.unfreeze()


class _Library(JITCodeLibrary):
    _linking_libraries: list[JITCodeLibrary]

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def _link_callees(self) -> None:
        """Link callers before callees, as LLVM takes only the functions that are called so far."""
        calls: dict[JITCodeLibrary, list[JITCodeLibrary]] = {}
        waiting = list(self._linking_libraries)
        for library in waiting:
            if library not in calls:  # Numba's own libraries hold all that they call.
                calls[library] = library._linking_libraries if isinstance(library, _Library) else []
                waiting += calls[library]
        for library in reversed([*TopologicalSorter(calls).static_order()]):
            self._reload_init.update(library._reload_init)
            self._final_module.link_in(JITCodeLibrary._get_module_for_linking(library), True)


class _CalleeLibrary(_Library):
    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        """Give a function that is not ours, such as PyTensor's, this one with all that it calls."""
        if self._linking_libraries:
            self._link_callees()
            self._shared_module, self._linking_libraries = None, []
        return super()._get_module_for_linking()


class _KernelLibrary(_Library):
    def finalize(self) -> None:
        module = self._final_module
        entries = {each.name for each in module.functions if not each.is_declaration}
        self._link_callees()
        for each in list(module.functions):
            if each.name.startswith("_ZN") and not (each.is_declaration or each.name in entries):
                # LLVM may now change how it is called. The loader would still hand it to any other
                # code that has a function of the same name, so it needs a name of its own.
                each.linkage, each.name = "internal", f"{each.name}.in.{min(entries)}"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(module, builder)
        self._finalize_final_module()
