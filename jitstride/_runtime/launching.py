"""Let a kernel launch itself, so that one compilation serves one task and many.

Called with a negative task, a kernel hands its own address and arguments to the pool, and returns
when all tasks are done. A separate launcher would take half as long again to compile.
"""

from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, ir
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.untyped_passes import TranslateByteCode

from jitstride._runtime.calls import call_address, new_entry, propagate
from jitstride._runtime.decorators import primitive

# In a launch, `task` is minus the address of (run_job, team), and `tasks` also holds the threads.
THREADS_SHIFT = 32
_WORD = cgutils.intp_t


def _task_entry(kernel: Any, packed_type: Any) -> Any:
    """Return a C function of `(task, tasks, &arguments)` that gives the exception, or 0."""
    entry, builder = new_entry(kernel.module, 3)
    task, tasks, at = entry.args
    result, exception = (
        cgutils.alloca_once(builder, slot.type.pointee) for slot in kernel.args[:2]
    )
    builder.store(exception.type.pointee(None), exception)
    packed = builder.load(builder.inttoptr(at, packed_type.as_pointer()))
    arguments = cgutils.unpack_tuple(builder, packed, len(packed_type))
    builder.call(kernel, [result, exception, task, tasks, *arguments], attrs=("noinline",))
    builder.ret(builder.ptrtoint(builder.load(exception), _WORD))
    return entry


@primitive
def _launch_if_asked() -> Any:
    def emit(context: Any, builder: Any) -> None:
        task, counts, *arguments = context.call_conv.get_arguments(builder.function)
        with builder.if_then(builder.icmp_signed("<", task, task.type(0))):
            pool = builder.inttoptr(builder.neg(task), llvm.ArrayType(_WORD, 2).as_pointer())
            run_job, team = cgutils.unpack_tuple(builder, builder.load(pool))
            packed = cgutils.make_anonymous_struct(builder, arguments)
            job = (
                team,
                builder.lshr(counts, _WORD(THREADS_SHIFT)),
                builder.and_(counts, _WORD((1 << THREADS_SHIFT) - 1)),
                builder.ptrtoint(_task_entry(builder.function, packed.type), _WORD),
                builder.ptrtoint(cgutils.alloca_once_value(builder, packed), _WORD),
            )
            propagate(context, builder, call_address(builder, run_job, job))
            context.call_conv.return_native_none(builder)

    return types.none, emit


@register_pass(mutates_CFG=False, analysis_only=False)
class _AddPrologue(FunctionPass):
    _name = "jitstride_launch"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        block = state.func_ir.blocks[min(state.func_ir.blocks)]
        place = block.loc
        callee, result = (block.scope.redefine(name, place) for name in ("$launch", "$launched"))
        block.body[:0] = (
            ir.Assign(ir.Global("launch", _launch_if_asked, place), callee, place),
            ir.Assign(ir.Expr.call(callee, (), (), place), result, place),
        )
        return True


class KernelCompiler(compiler.CompilerBase):
    """Numba's usual pipeline, with the prologue added."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.add_pass_after(_AddPrologue, TranslateByteCode)
        pipeline.finalize()
        return [pipeline]
