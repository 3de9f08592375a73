import gc
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

import jitstride as js
from jitstride._passes import casting, choice, forms, moving
from jitstride._passes.copy import plan
from jitstride._passes.map.run import Launch
from jitstride._passes.reduce.run import ReductionLaunch
from jitstride._runtime.threads import forced_tasks

_MATRICES = os.environ.get("JITSTRIDE_MATRICES", "")

# No deadline, because an example may compile a kernel.
_QUICK = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("seeded", derandomize=True, max_examples=60, **_QUICK)
settings.register_profile("thorough", max_examples=1500, **_QUICK)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


def pytest_collection_finish():
    """The compiler makes many objects, and each full collection would scan all libraries again."""
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def oracles_on_one_thread():
    """BLAS's idle threads spin, on the cores that the other test processes need."""
    with threadpool_limits(1 if "PYTEST_XDIST_WORKER" in os.environ else None, "blas"):
        yield


def _addressing(array):
    """Return the bytes of a number, and the axes. A complex item is two numbers."""
    parts = 1 + (array.dtype.kind == "c")
    size = array.dtype.itemsize // parts
    axes = zip((*array.shape, parts), (*array.strides, size), strict=True)
    return size, [axis for axis in axes if axis[0] > 1]


def _checking_forms(run, arrays_of):
    def checked(launch, *arguments, **options):
        for form, array in zip(launch.forms, arrays_of(arguments), strict=False):
            if array.ndim == len(form.shape):
                array = np.broadcast_to(array, form.shape)
            assert _addressing(form) == _addressing(array), "the plan was made for another array"
        return run(launch, *arguments, **options)

    return checked


@pytest.fixture(scope="session", autouse=True)
def launches_check_their_arrays():
    """A launch trusts that its arrays have the planned forms. Under test, it makes sure."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Launch, "run", _checking_forms(Launch.run, lambda given: given[1]))
        patch.setattr(ReductionLaunch, "run", _checking_forms(ReductionLaunch.run, tuple))
        yield


@pytest.fixture(params=[1, 3, 7], ids="{}-tasks".format)
def tasks(request):
    with forced_tasks(request.param):
        yield request.param


@pytest.fixture
def always_planned(monkeypatch):
    """Send even the smallest copy through the compiled kernels."""
    monkeypatch.setattr(moving, "_PLANNED_FROM_BYTES", 1)
    monkeypatch.setattr(casting, "SLOW_FROM_ITEMS", 1)
    monkeypatch.setattr(choice, "SLOW_FROM_ITEMS", 1)
    monkeypatch.setattr(choice, "SHARED_BYTES", 1)
    monkeypatch.setattr(plan, "_KERNEL_START_NS", 0)
    plan.plan_copy.cache_clear()
    forms.forget_plans()
    yield
    forms.forget_plans()


@pytest.fixture
def installed_copy(tmp_path):
    """A copy of the package that scripts in `tmp_path` import."""
    ignored = shutil.ignore_patterns("__pycache__")
    return shutil.copytree(Path(js.__file__).parent, tmp_path / "jitstride", ignore=ignored)


@pytest.fixture
def matrix_folder():
    if not _MATRICES:
        pytest.skip("JITSTRIDE_MATRICES does not name a folder of Matrix Market files")
    return Path(_MATRICES).resolve()


@pytest.fixture(params=sorted(path.name for path in Path(_MATRICES).glob("*.mtx")) or ["none"])
def matrix_file(request, matrix_folder):
    return matrix_folder / request.param
