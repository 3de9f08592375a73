"""`jitstride run`: run a script or a module as `python` would, with SciPy rerouted."""

import argparse
import atexit
import builtins
import gc
import importlib.machinery
import io
import os
import pkgutil
import runpy
import sys
from types import ModuleType, TracebackType
from typing import Any

import jitstride as js

_CLI_FOLDER = os.path.dirname(__file__)


def split_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return ours, which end with the script or the module; and the program's, which we never
    parse."""
    for i, argument in enumerate(arguments[1:], 1):
        is_value = len(before := arguments[i - 1]) > 2 and "--min-entries".startswith(before)
        if (not is_value and not argument.startswith("-")) or (
            argument.startswith("-m") and argument != "-m"
        ):
            return arguments[: i + 1], arguments[i + 1 :]
    return arguments, []


def _hide_our_frames() -> None:
    """Have the traceback of an error that ends the program start where `python`'s would."""
    show = sys.excepthook

    def hook(kind: Any, error: BaseException, frames: TracebackType | None) -> None:
        sys.excepthook, entry = show, frames
        while entry:
            if os.path.dirname(entry.tb_frame.f_code.co_filename) == _CLI_FOLDER:
                frames = entry.tb_next
            entry = entry.tb_next
        show(kind, error.with_traceback(frames), frames)

    sys.excepthook = hook


def _print_at_exit(report: object) -> None:
    process = os.getpid()
    atexit.register(lambda: process == os.getpid() and print(report, file=sys.__stderr__))


class Program:
    """What is to run. Errors in finding it are ours to report; all later ones are its own."""

    def __init__(self, options: argparse.Namespace, arguments: list[str]) -> None:
        self._module, self._source = options.module, None
        if self._module:
            self._argv, self._folder = ["-m", *arguments], os.getcwd()
        else:
            self._argv, self._path = [options.script, *arguments], os.path.abspath(options.script)
            self._folder = self._path
            if not pkgutil.get_importer(self._path):  # else a folder or a zip file with a __main__
                with io.open_code(self._path) as file:
                    self._source = file.read()
                self._folder = os.path.dirname(os.path.realpath(self._path))
        report = js.accelerate(options.min_entries)
        if options.report:
            _print_at_exit(report)

    def run(self) -> None:
        """Become the program, in a fresh `__main__`."""
        gc.freeze()  # so that its collections do not scan our modules again and again
        sys.argv[:] = self._argv
        if not sys.flags.safe_path:
            sys.path[0] = self._folder
        main = ModuleType("__main__")
        vars(main).update(__builtins__=builtins)
        if "__annotations__" in vars(sys.modules["__main__"]):  # before Python 3.14
            vars(main).update(__annotations__={})
        sys.modules["__main__"] = main
        try:
            if self._source is None:
                # This is the function that the interpreter itself calls.
                runpy._run_module_as_main(self._module or "__main__", bool(self._module))  # type: ignore[attr-defined]
            else:
                loader = importlib.machinery.SourceFileLoader("__main__", self._path)
                vars(main).update(__file__=self._path, __cached__=None, __loader__=loader)
                exec(compile(self._source, self._path, "exec", dont_inherit=True), vars(main))
        except SystemExit:
            raise
        except BaseException:
            _hide_our_frames()
            raise
