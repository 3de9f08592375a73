"""A team: one calling thread, and the workers that help it through a job of numbered tasks.

Each member has a seat with a queue of consecutive tasks, so the same data meets the same cache
and memory node in every job. A member takes its own tasks from the front, then the others' from
the back. The caller waits only for tasks that have been claimed, never for a worker to turn up.

A worker may be delayed at any point for any time. That is safe because a team's memory is never
freed, and because a worker reads the job only after a claim, which keeps the job from ending.
"""

from jitstride._runtime import native
from jitstride._runtime.atomics import fence, load, pause, replace, store, subtract, swap
from jitstride._runtime.calls import call
from jitstride._runtime.decorators import inline, subroutine

LINE = 128  # bytes; cores fetch lines in pairs
# Offsets in a team: what is fixed, the job, its progress, and the seats.
NEXT_TEAM, SEATS, WORKER_ENTRY, CORES = range(0, 32, 8)
_IS_BUSY, _WORKERS, _ENTRY, _ARGUMENTS, _TASKS, _THREADS, _CALLERS_CORE = range(LINE, LINE + 56, 8)
_UNFINISHED, _EXCEPTION = 2 * LINE, 2 * LINE + 8
_FLOAT_MODE = LINE + 64  # the caller's: its rounding, and whether it flushes subnormal numbers
HEADER_BYTES, SEAT_BYTES = 3 * LINE, 2 * LINE
# Offsets in a seat. The caller's is seat 0.
_QUEUE, _IS_WORKING, _IS_MOVING, _CPU_TIME = range(0, 32, 8)
_IS_ASLEEP, LOCK, TEAM, _THREAD = range(LINE, LINE + 32, 8)
# A queue is one word: the job's number of threads, then the first task and the end.
_TASK_BITS = 24
_TASK_MASK = (1 << _TASK_BITS) - 1
MAX_THREADS = 4096

_WAKES = 2  # by each member, so that the system calls are spread over a tree

# In microseconds. An idle worker polls, then offers its core between polls, then sleeps.
_POLL_TIME, _OFFER_TIME = 10, 1000
# An offer that takes this long was accepted. Linux then keeps the worker waiting for a whole time
# slice, but lets a woken one in at once; so for a while it sleeps instead of offering.
_ACCEPTED_TIME, _CROWDED_TIME = 300, 100_000
# A waiting caller keeps its core, which it would not soon get back, and looks for stalled workers.
_WAIT_TIME, _STALL_TIME = 5000, 30


@inline
def _seat(team: int, number: int) -> int:
    return team + HEADER_BYTES + number * SEAT_BYTES


@inline
def _has_tasks(queue: int) -> bool:
    return (queue >> _TASK_BITS) & _TASK_MASK < queue & _TASK_MASK


@inline
def _wake(seat: int) -> bool:
    if load(seat + _IS_ASLEEP) and swap(seat + _IS_ASLEEP, 0):
        native.release(load(seat + LOCK))
        return True
    return False


@inline
def _sleep_unless_changed(seat: int, address: int, seen: int) -> None:
    """Sleep until woken. Whoever changes the word at `address` then wakes this seat."""
    swap(seat + _IS_ASLEEP, 1)
    if load(address) == seen or not swap(seat + _IS_ASLEEP, 0):
        native.acquire(load(seat + LOCK), 1)


@inline
def _move(seat: int, core: int, is_onto: bool) -> None:
    # A move narrows the worker's cores for a moment, which a second mover would make last.
    if not swap(seat + _IS_MOVING, 1):
        native.move_thread(load(seat + _THREAD), core, is_onto)
        store(seat + _IS_MOVING, 0)


@subroutine
def _take_part(team: int, member: int) -> None:
    """Wake some sleepers, then run tasks until none is left to claim."""
    threads, woken = load(team + _THREADS), 0
    for other in range(1, threads):
        woken += _wake(_seat(team, other))
        if woken == _WAKES:
            break
    for distance in range(threads):
        address, done = _seat(team, (member + distance) % threads) + _QUEUE, 0
        while True:
            queue = load(address)
            if not _has_tasks(queue) or member >= queue >> 2 * _TASK_BITS:
                break
            if distance:
                task, rest = (queue & _TASK_MASK) - 1, queue - 1
            else:
                task, rest = (queue >> _TASK_BITS) & _TASK_MASK, queue + (1 << _TASK_BITS)
            if replace(address, queue, rest):
                if member:
                    native.use_float_mode(team + _FLOAT_MODE)
                arguments = task, load(team + _TASKS), load(team + _ARGUMENTS)
                exception = call(load(team + _ENTRY), arguments)
                if exception:
                    store(team + _EXCEPTION, exception)
                done += 1
        if done and subtract(team + _UNFINISHED, done) == done:
            _wake(_seat(team, 0))
            return


def serve(seat: int) -> None:
    """Be the worker in a seat, for the rest of the process's life."""
    team = load(seat + TEAM)
    member = (seat - _seat(team, 0)) // SEAT_BYTES
    idle_since, crowded_at = native.microseconds(), 0
    while True:
        core = native.current_core()
        if native.IS_LINUX and core == load(team + _CALLERS_CORE):
            _move(seat, core, False)  # with all cores busy, Linux tends to wake it here
        queue, now = load(seat + _QUEUE), native.microseconds()
        if _has_tasks(queue):
            store(seat + _IS_WORKING, 1)
            _take_part(team, member)
            store(seat + _IS_WORKING, 0)
            idle_since = native.microseconds()
        elif abs(now - idle_since) < _POLL_TIME:
            pause()
        elif abs(now - idle_since) < _OFFER_TIME and abs(now - crowded_at) > _CROWDED_TIME:
            native.give_way()
            if native.microseconds() - now > _ACCEPTED_TIME:
                crowded_at = now
        else:
            _sleep_unless_changed(seat, seat + _QUEUE, queue)
            idle_since = native.microseconds()


@inline
def _staff(team: int, threads: int) -> int:
    """Start workers until `threads` seats are taken, or no more can be; return how many are."""
    workers = load(team + _WORKERS)
    while workers + 1 < min(threads, load(team + SEATS)):
        seat = _seat(team, workers + 1)
        store(seat + _IS_MOVING, 1)  # a move now would restore the cores that it inherits
        if native.start_thread(seat + _THREAD, load(team + WORKER_ENTRY), seat, load(team + CORES)):
            store(seat + _IS_MOVING, 0)
            workers += 1
            store(team + _WORKERS, workers)
        else:
            store(team + SEATS, workers + 1)
    return min(threads, workers + 1)


@inline
def _fetch_stalled_workers(team: int) -> bool:
    """Move to this core the workers that hold a task but have not run since the last look."""
    has_fetched = False
    for member in range(1, load(team + _THREADS)):
        seat = _seat(team, member)
        if load(seat + _IS_WORKING):
            cpu_time = native.cpu_nanoseconds(load(seat + _THREAD))
            if cpu_time == swap(seat + _CPU_TIME, cpu_time):
                _move(seat, native.current_core(), True)
                has_fetched = True
    return has_fetched


@inline
def _wait_for_claimed_tasks(team: int) -> None:
    start = looked_at = native.microseconds()
    needs_core = False
    while True:
        unfinished, now = load(team + _UNFINISHED), native.microseconds()
        if not unfinished:
            return
        if needs_core or abs(now - start) > _WAIT_TIME:
            _sleep_unless_changed(_seat(team, 0), team + _UNFINISHED, unfinished)
        elif native.IS_LINUX and abs(now - looked_at) > _STALL_TIME:
            needs_core, looked_at = _fetch_stalled_workers(team), now
        else:
            pause()


def run_job(team: int, threads: int, tasks: int, entry: int, arguments: int) -> int:
    """Call `entry(task, tasks, arguments)` for every task; return an exception of theirs, or 0.

    The caller leads the first team that is free, from `team` on. If none is, it works alone.
    """
    threads = min(threads, tasks)
    if threads <= 1 or tasks > _TASK_MASK:
        team = 0
    while team and swap(team + _IS_BUSY, 1):
        team = load(team + NEXT_TEAM)
    if not team:
        for task in range(tasks):
            exception = call(entry, (task, tasks, arguments))
            if exception:
                return exception
        return 0

    store(team + _CALLERS_CORE, native.current_core())
    threads = _staff(team, threads)
    native.save_float_mode(team + _FLOAT_MODE)
    store(team + _ENTRY, entry)
    store(team + _ARGUMENTS, arguments)
    store(team + _TASKS, tasks)
    store(team + _THREADS, threads)
    store(team + _UNFINISHED, tasks)
    for member in range(threads):
        first, stop = member * tasks // threads, (member + 1) * tasks // threads
        store(_seat(team, member) + _QUEUE, (threads << _TASK_BITS | first) << _TASK_BITS | stop)
    fence()
    _take_part(team, 0)
    _wait_for_claimed_tasks(team)
    exception = swap(team + _EXCEPTION, 0)
    store(team + _IS_BUSY, 0)
    return exception
