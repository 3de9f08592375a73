"""Every use of Numba's private API. Each part is checked as this loads, and is None or empty if
this Numba lacks it: plain Numba then takes over, which compiles more slowly.

The lean way lowers our functions with Numba's own stages, but does each step once: a function is
translated once for all types, a call is typed once, and a helper gets no optimisation, wrapper or
machine code of its own. It works on copies of Numba's contexts, so users' code is not affected.
"""

import contextlib
import copy
import functools
import importlib
import itertools
import operator
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.extending import models, register_model

from jitstride._runtime.decorators import NotConstant, Role, role_of
from jitstride._runtime.lazy import cgutils
from jitstride._runtime.target import checks_bounds, new_machine

_SUCCESS = 0, -2  # the statuses of a function that returns a value, and None
_NAMES_IN_0_44 = {"simplify_cfg": "cfg_simplification", "global_dead_code_eliminate": "global_dce"}

problems: list[Exception] = []  # why parts are missing


def _private(*paths: str) -> Any:
    """Return the objects at some paths under `numba.core`, by their last names; or None."""
    try:
        places = (f"numba.core.{path}".rpartition(".") for path in paths)
        return SimpleNamespace(
            **{name: getattr(importlib.import_module(module), name) for module, _, name in places}
        )
    except (ImportError, AttributeError) as error:
        problems.append(error)
        return None


_locks = _private("compiler_lock.global_compiler_lock")
compiler_lock = _locks and _locks.global_compiler_lock
_constants = _private("imputils.lower_constant")
lower_constant = _constants.lower_constant if _constants else lambda kind: lambda function: function
_options = _private("options.DefaultOptions")
NO_REFERENCE_COUNTS = (
    {"_nrt": False} if _options and hasattr(_options.DefaultOptions, "_nrt") else {}
)
_nb = _private(
    *("registry.cpu_target", "compiler.Flags", "targetconfig.ConfigStack", "typing.signature"),
    *("bytecode.FunctionIdentity", "bytecode.ByteCode", "interpreter.Interpreter"),
    *("postproc.PostProcessor", "analysis.dead_branch_prune", "rewrites.rewrite_registry"),
    *("ssa.reconstruct_ssa", "ir_utils.build_definitions", "typed_passes.type_inference_stage"),
    *("typed_passes.PreLowerStripPhis", "funcdesc.PythonFunctionDescriptor", "lowering.Lower"),
    *(
        "callconv.create_error_model",
        "compiler.StateDict",
        "analysis.compute_cfg_from_blocks",
        "analysis.compute_use_defs",
        "ir.Assign",
    ),
)


def run_passes(module: Any, machine: Any, *names: str) -> None:
    """Run some of LLVM's passes, by llvmlite's names for them."""
    manager = binding.create_new_module_pass_manager()
    extra = [binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(0))]
    if not hasattr(manager, "add_sroa_pass"):  # llvmlite 0.44 has them in its other manager
        manager, extra = binding.create_module_pass_manager(), []
        names = tuple(_NAMES_IN_0_44.get(name, name) for name in names)
    for name in names:
        getattr(manager, f"add_{name}_pass")()
    manager.run(module, *extra)


class _Callee(types.Dummy, types.Callable):
    """The type of a marked function."""

    def __init__(self, function: Any) -> None:
        self.function = function
        super().__init__(f"{function.__name__}@{id(function)}")

    def get_call_type(self, context: Any, arguments: Any, _: Any) -> Any:
        return context.lean.resolve(self.function, tuple(arguments))[0]

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, _: Any) -> Any:
        return self.function


register_model(_Callee)(models.OpaqueModel)


class _Unit:
    """One function's IR for some types, with what it calls. It stands in for Numba's library."""

    descriptor: Any

    def __init__(self, codegen: Any) -> None:
        self.codegen, self._reload_init = codegen, set[Any]()
        self.callees: dict[Any, None] = {}

    def create_ir_module(self, name: str) -> Any:
        return self.codegen._create_empty_module(name)

    def add_ir_module(self, module: Any) -> None:
        self.module = binding.parse_assembly(str(module))
        returns = (b.terminator for f in module.functions for b in f.blocks)
        codes = (r.return_value for r in returns if r.opname == "ret")
        self._may_raise = any(getattr(code, "constant", 1) not in _SUCCESS for code in codes)
        self._function_type = module.get_global(self.descriptor.mangled_name).function_type

    def add_linking_library(self, callee: Any) -> None:
        self.callees[callee] = None

    def call(self, context: Any, builder: Any, *values: Any) -> Any:
        """Emit a call, in a fraction of the instructions that Numba's own would take."""
        context.add_linking_libs([self])
        name, result_type = self.descriptor.mangled_name, self.descriptor.restype
        function = cgutils.get_or_insert_function(builder.module, self._function_type, name)
        if not self.descriptor.inline:
            values = context.get_arg_packer(self.descriptor.argtypes).as_arguments(builder, values)
        result = cgutils.alloca_once(builder, function.args[0].type.pointee)
        status = builder.call(function, [result, builder.function.args[1], *values])
        if self._may_raise:
            ok, none = (builder.icmp_signed("==", status, status.type(code)) for code in _SUCCESS)
            with builder.if_then(builder.not_(builder.or_(ok, none)), likely=False):
                builder.ret(status)
        return context.get_returned_value(builder, result_type, builder.load(result))


def _needing_no_memory(code: Any) -> set[str]:
    """Return the variables that are set once, ahead of all their uses."""
    dominators, homes = _nb.compute_cfg_from_blocks(code.blocks).dominators(), {}
    for label, block in code.blocks.items():
        for assignment in block.find_insts(_nb.Assign):
            name = assignment.target.name
            homes[name] = None if name in homes else label
    for label, names in _nb.compute_use_defs(code.blocks).usemap.items():
        for name in names:
            if (home := homes.get(name)) not in dominators.get(label, ()) or home >= label:
                homes[name] = None
    return {name for name, home in homes.items() if home is not None}


def _lowering_class() -> Any:
    """LLVM spends most of its time on Numba's IR taking arrays apart, and putting them together:
    at each call, and at each use of a variable that lives in memory. This makes fewer of both."""

    class Lowering(_nb.Lower):  # type: ignore[name-defined]
        function: Any

        def _find_singly_assigned_variable(self) -> None:
            self._singly_assigned_vars = self.metadata["registers"]
            self._blk_local_varmap: dict[str, Any] = {}

        def setup_function(self, descriptor: Any) -> None:
            if not descriptor.inline:
                super().setup_function(descriptor)
                for attribute in ("noinline", "optsize") * (self.metadata["role"] is Role.RARE):
                    self.function.attributes.add(attribute)
                return
            usual = self.call_conv.get_function_type(descriptor.restype, ())
            whole = map(self.context.get_value_type, descriptor.argtypes)
            shape = ir.FunctionType(usual.return_type, [*usual.args, *whole])
            self.function = ir.Function(self.module, shape, descriptor.mangled_name)
            self.function.attributes.add("alwaysinline")
            self.entry_block = self.function.append_basic_block("entry")
            self.builder = ir.IRBuilder(self.entry_block)
            self.call_helper = self.call_conv.init_call_helper(self.builder)

        def lower_block(self, block: Any) -> None:
            """Leave out the context for error messages, which plain Numba would give again."""
            for statement in block.body:
                self.loc = statement.loc
                self.lower_inst(statement)

        def lower_binop(self, kind: Any, expression: Any, operation: Any) -> Any:
            """Trust the signature that inference found: Numba's own would search for it anew."""
            if operation is operator.pow:  # which is quicker for a constant exponent
                return super().lower_binop(kind, expression, operation)
            signature, context = self.fndesc.calltypes[expression], self.context
            operands = map(self._cast_var, (expression.lhs, expression.rhs), signature.args)
            function = context.typing_context.resolve_value_type(operation)
            # For `a += b`, inference has not met `a + b`.
            context.typing_context.resolve_function_type(function, signature.args, {})
            result = context.get_function(function, signature)(self.builder, [*operands])
            return context.cast(self.builder, result, signature.return_type, kind)

        def extract_function_arguments(self) -> Any:
            if not self.fndesc.inline:
                return super().extract_function_arguments()
            self.fnargs = self.function.args[2:]
            return self.fnargs

    return Lowering


class Lean:
    """Lowers marked functions, and remembers the results."""

    def __init__(self) -> None:
        typing, target = _nb.cpu_target.typing_context, _nb.cpu_target.target_context
        target.refresh()
        self._typing, self._target = copy.copy(typing), copy.copy(target)
        self._typing.__class__ = self._typing_class(type(typing))
        self._target.__class__ = self._target_class(type(target))
        self._typing.lean, self._target.typing_context = self, self._typing
        self._target.cached_internal_func, self._target.enable_nrt = {}, False
        self._target.error_model = _nb.create_error_model("numpy", self._target)
        self._flags = _nb.Flags()
        self._flags.nrt, self._flags.error_model, self._flags.fastmath = False, "numpy", False
        self._flags.no_cpython_wrapper = self._flags.no_cfunc_wrapper = True
        self._lowering = _lowering_class()
        self._machine, self._numbers = new_machine(), itertools.count()
        self._translated = functools.cache(self._translate)
        self._lowered = functools.cache(self._lower)
        self.resolve = functools.cache(self._resolve)

    @staticmethod
    def _typing_class(base: Any) -> Any:
        calls: dict[Any, Any] = {}

        class Typing(base):
            def resolve_value_type(self, value: Any) -> Any:
                return _Callee(value) if role_of(value) else super().resolve_value_type(value)

            def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
                if keywords or not isinstance(function, types.Type):
                    return super().resolve_function_type(function, arguments, keywords)
                if (key := (function, *arguments)) not in calls:
                    calls[key] = super().resolve_function_type(function, arguments, keywords)
                return calls[key]

        return Typing

    def _target_class(self, base: Any) -> Any:
        lean = self

        class Target(base):
            enable_boundscheck = property(lambda _: checks_bounds(), lambda *_: None)

            def declare_env_global(self, *_: Any) -> None:
                """Only code that calls Python needs one."""

            def get_function(self, function: Any, signature: Any, *rest: Any, **named: Any) -> Any:
                if not isinstance(function, _Callee):
                    return super().get_function(function, signature, *rest, **named)
                emit = lean.resolve(function.function, signature.args)[1]
                return lambda builder, values, *_: emit(self, builder, *values)

        return Target

    def _resolve(self, function: Any, given: tuple[Any, ...]) -> tuple[Any, Any]:
        """Return a call's signature and what emits it. Constants count only if they must."""
        general = tuple(map(types.unliteral, given))
        if general != given:
            with contextlib.suppress(NotConstant):
                return self.resolve(function, general)
        if function.role is Role.PRIMITIVE:
            result, emit = function(*given)
            return _nb.signature(result, *given), emit
        body = function(*given) if function.role is Role.SPECIALISED else function
        unit = self._lowered(body, given, function.role)
        return _nb.signature(unit.descriptor.restype, *given), unit.call

    def _translate(self, function: Any) -> tuple[Any, Any, set[str]]:
        """Return a function's IR in SSA form, to infer types on, and without that, to lower."""
        identity = _nb.FunctionIdentity.from_function(function)
        code = _nb.Interpreter(identity).interpret(_nb.ByteCode(identity))
        _nb.PostProcessor(code).run()
        _nb.dead_branch_prune(code, (types.intp,) * code.arg_count)
        state = _nb.StateDict(func_ir=code, typemap=None, calltypes=None, flags=self._flags)
        _nb.rewrite_registry.apply("before-inference", state)
        typed = _nb.reconstruct_ssa(state.func_ir)
        typed._definitions = _nb.build_definitions(typed.blocks)
        state.func_ir = typed.copy()
        _nb.PreLowerStripPhis().run_pass(state)
        return typed, state.func_ir, _needing_no_memory(state.func_ir)

    def _lower(self, function: Any, arguments: tuple[Any, ...], role: Role) -> Any:
        typed, code, registers = self._translated(function)
        found = _nb.type_inference_stage(self._typing, self._target, typed, arguments, None)
        name = f"{function.__name__.strip('<>')}.{next(self._numbers)}"
        is_inlined = role not in (Role.SUBROUTINE, Role.RARE)
        unit: Any = _Unit(self._target.codegen())
        unit.descriptor = _nb.PythonFunctionDescriptor.from_specialized_function(
            code, *found[:3], mangler=lambda *_, **__: name, inline=is_inlined, noalias=False,
            abi_tags=(),
        )  # fmt: skip
        with self._target.push_code_library(unit):
            self._lowering(
                self._target, unit, unit.descriptor, code, {"registers": registers, "role": role}
            ).lower()
        run_passes(unit.module, self._machine, "sroa", "simplify_cfg")
        return unit

    def lower(self, function: Callable[..., Any], words: int) -> tuple[Any, str]:
        """Return a module with a function of words and all that it calls, and its name there."""
        with _nb.ConfigStack().enter(self._flags):
            top = self._lower(function, (types.intp,) * words, Role.INLINE)
        units, numbas = [top], dict[Any, None]()
        for unit in units:
            for callee in unit.callees:
                if not isinstance(callee, _Unit):
                    numbas[callee] = None
                elif callee not in units:
                    units.append(callee)
                    top.module.link_in(callee.module, preserve=True)
        for library in numbas:
            top.module.link_in(library._get_module_for_linking(), preserve=True)
        return top.module, top.descriptor.mangled_name


def replacing_operators(replacements: dict[Any, Any]) -> dict[str, Any]:
    """Return the options of `njit` under which functions stand in for some operators."""
    nb = _private(
        *("ir.Assign", "ir.Global", "ir.Expr", "compiler.CompilerBase"),
        *("compiler.DefaultPassBuilder", "typed_passes.NopythonTypeInference"),
        *("compiler_machinery.FunctionPass", "compiler_machinery.register_pass"),
    )
    if nb is None:
        return {}

    @nb.register_pass(mutates_CFG=False, analysis_only=False)
    class Replace(nb.FunctionPass):  # type: ignore[name-defined]
        _name = "jitstride_operators"

        def __init__(self) -> None:
            super().__init__()

        def run_pass(self, state: Any) -> bool:
            for block in state.func_ir.blocks.values():
                statements, block.body = block.body, []
                for statement in statements:
                    value: Any = getattr(statement, "value", None)
                    is_operator = getattr(value, "op", None) in ("binop", "inplace_binop", "unary")
                    if is_operator and (function := replacements.get(value.fn)):
                        given = (value.value,) if value.op == "unary" else (value.lhs, value.rhs)
                        callee = block.scope.redefine("$operator", place := statement.loc)
                        block.append(nb.Assign(nb.Global("f", function, place), callee, place))
                        statement.value = nb.Expr.call(callee, given, (), place)
                    block.append(statement)
            return True

    class Compiler(nb.CompilerBase):  # type: ignore[name-defined]
        def define_pipelines(self) -> list[Any]:
            pipeline = nb.DefaultPassBuilder.define_nopython_pipeline(self.state)
            steps = [step for step, _ in pipeline.passes]
            pipeline.passes.insert(steps.index(nb.NopythonTypeInference), (Replace, "operators"))
            pipeline.finalize()
            return [pipeline]

    return {"pipeline_class": Compiler}


def native_address(compiled: Any) -> int | None:
    """Return where Numba keeps the code of a dispatcher with one signature."""
    with contextlib.suppress(AttributeError):
        (result,) = compiled.overloads.values()
        return int(result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    return None


def takes_new_types(compiled: Any) -> bool:
    """Return whether a dispatcher was made without a list of signatures."""
    return bool(getattr(compiled, "_can_compile", True))


def give_up(error: Exception) -> None:
    """Leave all compilation to plain Numba from now on."""
    global lean
    lean = None
    problems.append(error)


lean: Lean | None = None
try:
    lean = _nb and Lean()
except Exception as error:
    give_up(error)
