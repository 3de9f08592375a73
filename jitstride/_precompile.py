"""`python -m jitstride._precompile FOLDER`: run the workload on all cores, and put the kernels that
it used, and no others, into a folder. The build runs this."""

import gc
import multiprocessing
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from jitstride._runtime import cores, loader, machine, store
from jitstride._workload import Job, shipped_jobs

_BYTES_PER_PROCESS = 600 << 20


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


def precompile(folder: Path) -> int:
    """Return the number of kernels. After a failure, the folder has those of the other jobs."""
    processes = max(
        1, min(cores.default_thread_count(), machine.memory_bytes() // _BYTES_PER_PROCESS)
    )
    names: set[str] = set()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(NUMBA_CACHE_DIR=cache, JITSTRIDE_NUM_THREADS="1")
        with ProcessPoolExecutor(processes, multiprocessing.get_context("spawn")) as pool:
            runs = [pool.submit(_names_used, batch) for batch in _batches(processes)]
        names.update(*(run.result() for run in runs if not run.exception()))
        folder.mkdir(parents=True, exist_ok=True)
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
