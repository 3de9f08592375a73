"""Every asv benchmark runs once, with its cheapest parameters. No timing is judged."""

import importlib
import math
import pkgutil

import pytest

import benchmarks
import jitstride as js
from benchmarks.common import MissingLibrary

pytestmark = pytest.mark.slow

MODULES = [
    importlib.import_module(f"benchmarks.{m.name}")
    for m in pkgutil.iter_modules(benchmarks.__path__)
]
SUITES = [
    value
    for module in MODULES
    for name, value in vars(module).items()
    if hasattr(value, "params") and value.__module__ == module.__name__ and name[0] != "_"
]


@pytest.mark.parametrize("suite", SUITES, ids=lambda suite: suite.__name__)
def test_suite(suite, request):
    threads = js.get_num_threads()
    request.addfinalizer(lambda: js.set_num_threads(threads))
    instance, parameters = suite(), [values[0] for values in suite.params]
    try:
        getattr(instance, "setup", lambda *_: None)(*parameters)
    except MissingLibrary:
        pytest.skip("a library that it measures is not installed")
    request.addfinalizer(lambda: getattr(instance, "teardown", lambda *_: None)(*parameters))
    methods = [name for name in dir(instance) if name.startswith(("time_", "track_"))]
    assert methods
    for name in methods:
        result = getattr(instance, name)(*parameters)
        assert name.startswith("time_") or math.isfinite(result)
