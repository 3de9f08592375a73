"""Run a compiled function's tasks on Numba's thread pool.

This calls the `parallel_for` that `prange` calls, but by an address given at run time. So the
result can be cached safely, compiles in a fraction of `parallel=True`'s time, and takes its
thread count as an argument instead of from Numba's global setting.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

_WORD = cgutils.intp_t
_WORDS = _WORD.as_pointer()
_C_INT = ir.IntType(32)
_VOID = ir.VoidType()
_POINTER = cgutils.voidptr_t
# The generalised-ufunc loop that the pool calls: (args, dimensions, steps, data).
_WORKER = ir.FunctionType(_VOID, [_WORDS, _WORDS, _WORDS, _POINTER])
_PARALLEL_FOR = ir.FunctionType(
    _VOID, [_WORKER.as_pointer(), _WORDS, _WORDS, _WORDS, _POINTER, _WORD, _WORD, _C_INT]
)
_TASKS, _THREADS, _CLAIMED, _FAILED, _ARGUMENTS = range(5)  # fields of the job that workers share
_COUNTER_SPACING = 16  # words, so that no two queues' counters share a cache line


def _drain_queue(context: Any, builder: Any, compiled: Any, fields: list[Any], queue: Any) -> None:
    """Claim and run the tasks of one queue, a range of consecutive tasks, until none is left."""
    tasks, threads = builder.load(fields[_TASKS]), builder.load(fields[_THREADS])
    first, stop = (
        builder.udiv(builder.mul(number, tasks), threads)
        for number in (queue, builder.add(queue, _WORD(1)))
    )
    counter = builder.gep(
        builder.load(fields[_CLAIMED]), [builder.mul(queue, _WORD(_COUNTER_SPACING))]
    )
    claim, run, done = (builder.append_basic_block() for _ in range(3))
    builder.branch(claim)
    builder.position_at_end(claim)
    task = builder.add(first, builder.atomic_rmw("add", counter, _WORD(1), "monotonic"))
    builder.cbranch(builder.icmp_signed("<", task, stop), run, done)
    builder.position_at_end(run)
    arguments = cgutils.unpack_tuple(builder, builder.load(fields[_ARGUMENTS]))
    status, _ = context.call_internal_no_propagate(
        builder, compiled.fndesc, compiled.signature, [task, tasks, *arguments]
    )
    with builder.if_then(status.is_error, likely=False):
        builder.store(_WORD(1), fields[_FAILED])
    builder.branch(claim)
    builder.position_at_end(done)


def _define_worker(context: Any, module: Any, compiled: Any, job_type: Any) -> Any:
    """A worker runs its own queue, so the same data meets the same cache and memory node at every
    call. If there are more tasks than threads, it then helps with the other queues."""
    worker = ir.Function(module, _WORKER, module.get_unique_name("worker"))
    worker.linkage = "internal"
    builder = ir.IRBuilder(worker.append_basic_block())
    own_queue, own_queues = (builder.load(argument) for argument in worker.args[:2])
    job = builder.bitcast(worker.args[3], job_type.as_pointer())
    fields = [cgutils.gep_inbounds(builder, job, 0, i) for i in range(len(job_type.elements))]
    threads = builder.load(fields[_THREADS])
    helps = builder.icmp_signed(">", builder.load(fields[_TASKS]), threads)
    with cgutils.for_range(builder, builder.select(helps, threads, own_queues)) as loop:
        queue = builder.urem(builder.add(own_queue, loop.index), threads)
        _drain_queue(context, builder, compiled, fields, queue)
    builder.ret_void()
    return worker


@intrinsic
def fan_out(
    typing_context: Any, body: Any, entry_points: Any, threads: Any, tasks: Any, arguments: Any
) -> Any:
    """Run `body(task, tasks, *arguments)` for every task; return whether any of them raised."""
    call = body.get_call_type(typing_context, (types.intp, types.intp, *arguments), {})
    compiled = body.dispatcher.overloads[call.args]

    def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
        _, addresses, thread_count, task_count, packed = values
        context.add_linking_libs([compiled.library])
        words = builder.mul(thread_count, _WORD(_COUNTER_SPACING))
        claimed = builder.alloca(_WORD, words)
        cgutils.memset(builder, claimed, builder.mul(words, _WORD(_WORD.width // 8)), 0)
        job_value = cgutils.make_anonymous_struct(
            builder, [task_count, thread_count, claimed, _WORD(0), packed]
        )
        job = cgutils.alloca_once_value(builder, job_value)
        worker = _define_worker(context, builder.module, compiled, job_value.type)
        shapes = _PARALLEL_FOR, ir.FunctionType(_C_INT, []), ir.FunctionType(_VOID, [_C_INT])
        parallel_for, get_count, set_count = (
            builder.inttoptr(builder.extract_value(addresses, i), shape.as_pointer())
            for i, shape in enumerate(shapes)
        )
        # One "array" at address 0 with a step of 1: the pointer a worker gets is its number.
        loop = [cgutils.alloca_once_value(builder, v) for v in (_WORD(0), thread_count, _WORD(1))]
        users_count = builder.call(get_count, [])  # parallel_for overwrites it
        data, team = builder.bitcast(job, _POINTER), builder.trunc(thread_count, _C_INT)
        builder.call(parallel_for, [worker, *loop, data, _WORD(0), _WORD(1), team])
        builder.call(set_count, [users_count])
        return builder.load(cgutils.gep_inbounds(builder, job, 0, _FAILED))

    return types.intp(body, entry_points, threads, tasks, arguments), generate
