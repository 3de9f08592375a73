"""`python -m jitstride._precompile FOLDER`: run the workload on all cores, and put the kernels that
it used, and no others, into a folder. The build runs this."""

import gc
import multiprocessing
import os
import shutil
import signal
import sys
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import Future, ProcessPoolExecutor, wait
from pathlib import Path

from jitstride._runtime import cores, loader, machine, store
from jitstride._runtime.target import PRECOMPILE_VARIABLE, WITHOUT_AVX512, cpu_has
from jitstride._workload import Job, shipped_jobs

_BYTES_PER_PROCESS = 600 << 20
_MOST_ON_WINDOWS = 61  # handles that one thread can wait for, less those of the pool itself


def _names_used(batch: list[Job]) -> set[str]:
    gc.disable()
    for job in batch:
        job.run()
        gc.collect(0)
        gc.freeze()  # what is left is the compiler's, and would only be scanned again
    return loader.loaded_names()


def _batches(processes: int) -> list[list[Job]]:
    """A kernel compiles sooner in a process that has seen it with other types. So each takes whole
    steps, unless there are too few of those to go round."""
    jobs, batches = shipped_jobs(), defaultdict(list)
    is_split = 2 * processes > len({job.step for job in jobs})
    for job in jobs:
        batches[job if is_split else job.step].append(job)
    return sorted(batches.values(), key=len, reverse=True)


def _end_with_parent() -> None:
    """Make a worker stop at Ctrl-C, and when the build is killed."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.Thread(target=watch, daemon=True).start()


def process_count() -> int:
    """Return how many workers the cores, the memory and the platform allow."""
    count = min(cores.default_thread_count(), machine.memory_bytes() // _BYTES_PER_PROCESS)
    return max(1, min(count, _MOST_ON_WINDOWS) if sys.platform == "win32" else count)


def _run_all(processes: int) -> list[Future[set[str]]]:
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(processes, context, _end_with_parent) as pool:
        try:
            runs = [pool.submit(_names_used, batch) for batch in _batches(processes)]
            wait(runs)
        except KeyboardInterrupt:  # leaving the block would wait for all jobs
            for worker in multiprocessing.active_children():
                worker.kill()
            raise
    return runs


def _mark(folder: Path) -> None:
    """Note in the folder whether its kernels do without AVX-512. Drop any of the other kind."""
    if os.environ.get(PRECOMPILE_VARIABLE) != WITHOUT_AVX512:
        os.environ[PRECOMPILE_VARIABLE] = "native"  # whatever an earlier build was
    marker, lacks_it = folder / WITHOUT_AVX512, cpu_has("avx2") and not cpu_has("avx512f")
    if marker.exists() != lacks_it:
        for path in folder.glob("*.kernel"):
            path.unlink()
    marker.unlink(missing_ok=True)
    if lacks_it:
        marker.touch()


def precompile(folder: Path) -> int:
    """Return the number of kernels. After a failure, the folder has those of the other jobs."""
    folder.mkdir(parents=True, exist_ok=True)
    _mark(folder)
    processes = process_count()
    names: set[str] = set()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_CACHE_DIR=cache, JITSTRIDE_NUM_THREADS="1")
        runs = _run_all(processes)
        names.update(*(run.result() for run in runs if not run.exception()))
        for name in names:
            paths = filter(store.read, store.paths_for(name))
            if (path := next(paths, None)) and path.parent != folder.resolve():
                shutil.copyfile(path, folder / path.name)
    for path in folder.glob("*.kernel"):
        if path.stem not in names:
            path.unlink()
    for run in runs:
        run.result()
    return len(names)


if __name__ == "__main__":
    print(f"jitstride: {precompile(Path(sys.argv[1]))} kernels are compiled ahead")
