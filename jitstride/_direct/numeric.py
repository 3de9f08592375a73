"""The numeric multifrontal factorisation, a level of the tree at a time.

Duff and Reid, ACM Trans. Math. Softw. 9 (1983) 302-325. Low in the tree, each task takes a bundle
of fronts. Near the roots too few are left, so the threads share each step of a large front.
"""

import math
from collections.abc import Callable

import numpy as np

from jitstride._direct.launches import in_slices
from jitstride._direct.symbolic import Analysis
from jitstride._dtypes import INT64
from jitstride._kernels import Array
from jitstride._kernels.direct import fronts
from jitstride._kernels.direct.fronts import ALL_STEPS, Job, Stage
from jitstride._kernels.direct.layout import PANEL
from jitstride._kernels.direct.pivots import FAILED
from jitstride._runtime.threads import get_num_threads

Report = Callable[[float], None]  # hears the share of the work that is done

# In real flops: the least front that threads share, the most in one task, and in a thread's launch.
_LEAST_SHARED, _MOST_A_TASK, _MOST_A_LAUNCH = 2e7, 2e9, 8e9
_PIECES_A_THREAD = 3
_WHOLE = Stage(0, ALL_STEPS, 0, 1)


def cost_factor(planes: int, values: Array) -> int:
    """Return the real flops for each of those that an `Analysis` counts."""
    return planes * (4 if values.dtype.kind == "c" else 1)


def shared_fronts(analysis: Analysis, chosen: Array, works: Array, threads: int) -> Array:
    """Return which of a level's bundles are single fronts too large for one task."""
    starts = analysis.bundles.starts
    fair = max(_LEAST_SHARED, works.sum() / (2 * threads)) if threads > 1 else math.inf
    return (works > min(fair, _MOST_A_LAUNCH)) & (starts[chosen + 1] - starts[chosen] == 1)


def _share_steps(job: Job, analysis: Analysis, chosen: Array, work: float, findings: Array) -> None:
    """Factorise some large fronts side by side, with a launch for each step. `work` is the
    greatest."""
    tree, bundles, threads = analysis.tree, analysis.bundles, get_num_threads()
    own = bundles.fronts[bundles.starts[chosen]]
    panels = (-((tree.first[own] - tree.first[own + 1]) // PANEL)).tolist()
    job, at_once = job._replace(stack_size=0), -(-_PIECES_A_THREAD * threads // chosen.size)
    for step in 0, *range(2, 2 + 3 * max(panels)):
        panel, kind = divmod(step - 1, 3)
        share = 1 if kind == 0 and panel in panels else 2 / max(panels)
        pieces = 1 if kind == 1 else max(at_once, int(work * share / _MOST_A_TASK))
        for first in range(0, pieces, at_once):
            tasks, stage = (
                chosen.size * min(at_once, pieces - first),
                Stage(step, step + 1, first, pieces),
            )
            fronts.factorise(tasks, job, bundles, chosen, stage, findings)


def factorise(job: Job, analysis: Analysis, report: Report | None) -> list[int]:
    """Fill the job's factors, and return the findings of `_kernels/direct/pivots.py`."""
    findings, factor, done = np.zeros(4, INT64), cost_factor(job.planes, job.lower), 0.0
    if analysis.works.size == 1 and analysis.works[0] * factor < _LEAST_SHARED:
        fronts.factorise(1, job, analysis.bundles, analysis.levels[0], _WHOLE, findings)
        return findings.tolist()
    for chosen in analysis.levels:
        works = analysis.works[chosen] * factor
        is_shared = shared_fronts(analysis, chosen, works, get_num_threads())
        if is_shared.any():
            _share_steps(job, analysis, chosen[is_shared], works[is_shared].max(), findings)
        for some in in_slices(chosen[~is_shared], works[~is_shared], _MOST_A_LAUNCH):
            fronts.factorise(some.size, job, analysis.bundles, some, _WHOLE, findings)
        if findings[FAILED]:
            break
        if report:
            report((done := done + works.sum()) / (factor * analysis.works.sum()))
    return findings.tolist()
