"""From a function of words to an object file with one C function, which needs no Numba to run."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir

from jitstride._runtime.calls import WORD, call_numba, numba_signature
from jitstride._runtime.compiler import numba_private, plain
from jitstride._runtime.store import Object
from jitstride._runtime.target import new_machine

_ELF_SYMBOL = np.dtype([("name", "u4"), ("kind", "u2"), ("section", "u2"), ("place", "u8", 2)])
_machine = functools.cache(new_machine)


def _lowered(function: Callable[..., Any], words: int) -> tuple[Any, str, bool]:
    """Return a module, the function's name in it, and whether it is optimised already."""
    if numba_private.lean is not None:
        try:
            return *numba_private.lean.lower(function, words), False
        except Exception as error:
            result = plain.lower(function, words)  # a fault in the source is reported from here
            numba_private.give_up(error)
            return *result, True
    return *plain.lower(function, words), True


def _c_entry(like: Any, name: str, callee: str, words: int) -> Any:
    module = ir.Module()
    module.triple, module.data_layout = like.triple, like.data_layout
    entry = ir.Function(module, ir.FunctionType(WORD, [WORD] * words), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    places = [builder.alloca(WORD) for _ in range(2)]
    function = ir.Function(module, numba_signature(words), callee)
    builder.ret(call_numba(builder, function, entry.args, places))
    return binding.parse_assembly(str(module))


def _optimise(module: Any) -> None:
    options = binding.create_pipeline_tuning_options(3)
    options.loop_vectorization, options.slp_vectorization = True, False
    builder = binding.create_pass_builder(_machine(), options)
    builder.getModulePassManager().run(module, builder)


def _needs(module: Any, code: bytes) -> tuple[str, ...]:
    """Return the undefined symbols. Only the object file shows those that code generation adds."""
    file = binding.ObjectFileRef.from_data(code)
    sections = {section.name(): section.data() for section in file.sections()}
    if b".symtab" not in sections:
        declared = (
            v.name for v in (*module.functions, *module.global_variables) if v.is_declaration
        )
        return tuple(name for name in declared if not name.startswith("llvm."))
    symbols = np.frombuffer(sections[b".symtab"], _ELF_SYMBOL)[1:]
    starts = symbols["name"][symbols["section"] == 0]
    return tuple(sections[b".strtab"][at:].partition(b"\0")[0].decode() for at in starts)


def link_entry(module: Any, callee: str, name: str, words: int, is_optimised: bool) -> Object:
    """Give a module's function a C entry point, hide all else, and generate the code."""
    module.link_in(_c_entry(module, name, callee, words))
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != name:
            value.linkage = "internal"
    numba_private.run_passes(module, _machine(), "always_inliner", "global_dead_code_eliminate")
    if not is_optimised:
        _optimise(module)
    code = _machine().emit_object(module)
    return Object(code, _needs(module, code))


def build(function: Callable[..., Any], name: str) -> Object:
    """Compile a function of words."""
    words = function.__code__.co_argcount
    with plain.jit_enabled():
        module, callee, is_optimised = _lowered(function, words)
        return link_entry(module, callee, name, words, is_optimised)
