"""Lets the locator see each program that JAX runs, and step into one primitive's lowering."""

import contextlib
import dataclasses
import functools
import inspect
import re
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax._src import callback, config, core, pjit
from jax._src.interpreters import ad, mlir, pxla
from jaxlib import xla_client
from jaxlib.mlir import ir

from oddout.compat import jax_probe
from oddout.compat.checks import IncompatibleJaxError

__tracebackhide__ = True  # pytest leaves this module's frames out of a test's traceback


class Program(NamedTuple):
    """A compiled program.

    `jaxpr` is None if it is unavailable: the executable was deserialized, or it mutates a
    `jax.Ref`, so that its results are not a function of its arguments.
    """

    name: str
    jaxpr: Any


# Gets the program, its arguments, and a function that runs it; returns that function's result.
Watcher = Callable[[Program, Sequence[Any], Callable[[], Any]], Any]
# Is entered while the program is lowered or compiled.
CompileWatcher = Callable[[Program], contextlib.AbstractContextManager[None]]
# Gets an operation's operands and the device's results; returns the results to go on with.
Inspector = Callable[[Sequence[Any], Sequence[Any]], Sequence[Any]]


class _Thread(threading.local):
    unwatched = False
    probe_watcher: Watcher | None = None  # replaces the watchers in the thread of the probe
    in_reducer = False  # lowering what reduce, sort or scatter applies to single elements


_HAS_REDUCER = re.compile(r"\w+\.(\w*reduce\w*|\w*scatter|sort|map)")
_thread = _Thread()
_programs: weakref.WeakKeyDictionary[Any, Program] = weakref.WeakKeyDictionary()
_watchers: list[Watcher] = []
_compile_watchers: list[CompileWatcher] = []
_probe_lock = threading.Lock()
on_probe_failure: list[Callable[[str], None]] = []  # each is passed the cause


@functools.cache
def install() -> None:
    """Call before anything is compiled. Raises IncompatibleJaxError if a signature has changed."""
    try:
        lower, compile_ = pxla.lower_sharding_computation, pxla.MeshComputation.compile
        execute, fast_path = pxla.ExecuteReplicated.__call__, pjit._get_fastpath_data
        fast_call = pxla.MeshExecutable.create_cpp_call
    except AttributeError as error:
        raise IncompatibleJaxError(str(error)) from None
    signature = inspect.signature(lower)
    if not {"closed_jaxpr", "fun_name"} <= signature.parameters.keys():
        raise IncompatibleJaxError(f"lower_sharding_computation takes {list(signature.parameters)}")
    # From jax 0.12.2, unused parameters are removed from the jaxpr before it is lowered.
    is_jaxpr_pruned = "kept_var_idx" in signature.parameters

    def lower_and_note(*arguments: Any, **named: Any) -> Any:
        given = signature.bind(*arguments, **named).arguments
        program = Program(given["fun_name"], given["closed_jaxpr"])
        with _compiling(program):
            computation = lower(*arguments, **named)
        _programs[computation] = program
        return computation

    def compile_and_note(computation: Any, *arguments: Any, **named: Any) -> Any:
        program = _programs.get(computation)
        if program is None:
            return compile_(computation, *arguments, **named)
        with _compiling(program):
            executable = compile_(computation, *arguments, **named)
        _programs[executable.unsafe_call] = program
        return executable

    def get_program_and_inputs(call: Any, arguments: Sequence[Any]) -> tuple[Program, Any]:
        program = _programs.get(call)
        if program is None or call.mut:
            return Program(program.name if program else call.name, None), arguments
        if is_jaxpr_pruned:
            arguments = [arguments[index] for index in sorted(call.kept_var_idx)]
        # Constants that were hoisted out of the jaxpr come first.
        return program, arguments[len(arguments) - len(program.jaxpr.in_avals) :]

    def execute_watched(call: Any, *arguments: Any) -> Any:
        watcher = _get_active_watcher()
        if watcher is None:
            return execute(call, *arguments)
        return watcher(*get_program_and_inputs(call, arguments), lambda: execute(call, *arguments))

    def create_fast_call(*arguments: Any, **named: Any) -> Any:
        return fast_call(*arguments, **named) if _thread.unwatched else None

    vars(pxla)["lower_sharding_computation"] = lower_and_note
    # A call on JAX's C++ path never returns to Python. The cache of that path is shared by all
    # threads, so only executables that unwatched code compiles ahead of time may use it.
    vars(pjit)["_get_fastpath_data"] = functools.wraps(fast_path)(lambda *_, **__: None)
    setattr(pxla.MeshComputation, "compile", compile_and_note)  # noqa: B010
    setattr(pxla.ExecuteReplicated, "__call__", execute_watched)  # noqa: B010
    setattr(pxla.MeshExecutable, "create_cpp_call", create_fast_call)  # noqa: B010


def _get_active_watcher() -> Watcher | None:
    """Return the watcher of a call in this thread. There is none if the probe has failed."""
    if _thread.probe_watcher:
        return _thread.probe_watcher
    if _thread.unwatched or not _watchers or probe():
        return None
    return _watchers[-1]


def verify() -> None:
    """Raise IncompatibleJaxError unless the hooks observe calls correctly."""
    install()
    if error := probe():
        raise IncompatibleJaxError(error)


def probe() -> str | None:
    """Test the installed hooks once, and return the cause if they do not work.

    The first watched call triggers this. It cannot run when JAX is imported, since it starts
    threads, and the program may yet fork or configure its devices.
    """
    with _probe_lock:
        return _run_probe()


@functools.cache
def _run_probe() -> str | None:
    """Use a new thread, which has none of the caller's context, such as a mesh or a trace."""
    errors = []

    def check_hooks() -> None:
        try:
            jax_probe.check_hooks(separate_cpu(), _set_probe_watcher)
        except Exception as error:
            errors.append(f"the probe of its internals failed: {error}")

    thread = threading.Thread(target=check_hooks, name="oddout-probe")
    thread.start()
    thread.join()
    if not errors:
        return None
    for listener in on_probe_failure:
        listener(errors[0])
    return errors[0]


def _set_probe_watcher(watcher: Watcher) -> None:
    _thread.probe_watcher = watcher


def _compiling(program: Program) -> contextlib.AbstractContextManager[None]:
    is_watched = _compile_watchers and not (_thread.unwatched or _thread.probe_watcher)
    return _compile_watchers[-1](program) if is_watched else contextlib.nullcontext()


def watch(watcher: Watcher, compile_watcher: CompileWatcher) -> None:
    """These take the place of earlier ones, until `stop_watching`. Raises as `install` does."""
    install()
    _watchers.append(watcher)
    _compile_watchers.append(compile_watcher)


def stop_watching() -> None:
    del _watchers[-1], _compile_watchers[-1]


@contextlib.contextmanager
def unwatched() -> Iterator[None]:
    """For the locator's own work: nothing in this thread is watched or intercepted."""
    before, _thread.unwatched = _thread.unwatched, True
    try:
        with core.eval_context():
            yield
    finally:
        _thread.unwatched = before


@contextlib.contextmanager
def intercepting(
    primitive: Any, inspector_for: Callable[[Sequence[Any], dict[str, Any]], Inspector | None]
) -> Iterator[None]:
    """Send this primitive's results through the host, in all that is compiled meanwhile.

    `inspector_for` gets the operands' types and the parameters, and may decline with None.
    """

    def lower(rule: Callable[..., Any], context: Any, *operands: Any, **params: Any) -> Any:
        results = rule(context, *operands, **params)
        if _thread.unwatched or _thread.in_reducer:
            return results
        inspector = inspector_for(context.avals_in, params)
        return _through_host(context, operands, results, inspector) if inspector else results

    tables = [mlir._lowerings, *mlir._platform_specific_lowerings.values()]
    entries = [(table, table[primitive]) for table in tables if primitive in table]
    for table, entry in entries:
        table[primitive] = dataclasses.replace(entry, rule=functools.partial(lower, entry.rule))
    lower_jaxpr = mlir.jaxpr_subcomp
    vars(mlir)["jaxpr_subcomp"] = functools.partial(_minding_reducers, lower_jaxpr)
    jax.clear_caches()
    try:
        yield
    finally:
        vars(mlir)["jaxpr_subcomp"] = lower_jaxpr
        for table, entry in entries:
            table[primitive] = entry
        jax.clear_caches()


def _minding_reducers(lower_jaxpr: Callable[..., Any], ctx: Any, *rest: Any, **named: Any) -> Any:
    """XLA aborts on a callback in a reducer, so one is lowered apart from all that has them."""
    owner = ir.InsertionPoint.current.block.owner.operation.name
    if _thread.in_reducer or not _HAS_REDUCER.fullmatch(owner):
        return lower_jaxpr(ctx, *rest, **named)
    _thread.in_reducer = True
    try:
        apart = ctx.replace(lowering_cache={}, cached_primitive_lowerings={})
        return lower_jaxpr(apart, *rest, **named)
    finally:
        _thread.in_reducer = False


def _through_host(context: Any, operands: Any, results: Any, inspector: Inspector) -> Any:
    types_in, types_out = (
        [core.physical_aval(aval) for aval in avals]
        for avals in (context.avals_in, context.avals_out)
    )
    count, x64 = len(operands), config.enable_x64.value

    def on_host(*arrays: Any) -> tuple[Any, ...]:
        results = tuple(inspector(arrays[:count], arrays[count:]))
        # JAX narrows what a callback returns by the settings of its thread, which may be XLA's.
        if isinstance(threading.current_thread(), threading._DummyThread):
            config.enable_x64.set_local(x64)
        return results

    replaced, _, _ = callback.emit_python_callback(
        ctx=context.replace(avals_in=[*types_in, *types_out], avals_out=types_out),
        callback=on_host,
        token=None,
        operands=[*operands, *results],
        operand_avals=[*types_in, *types_out],
        result_avals=types_out,
        has_side_effect=False,
        returns_token=False,
        sharding=callback._callback_op_sharding(
            context.module_context.axis_context, None, types_out
        ),
    )
    return replaced


class Transposition(NamedTuple):
    """One primitive in a backward pass, where it has one result and is linear in one operand."""

    primitive: Any
    params: dict[str, Any]
    operands: list[Any]  # with zeros for the linear one
    at: int  # which that is
    cotangent: Any
    result: Any


@contextlib.contextmanager
def transposing(inspect_: Callable[[Transposition], Any]) -> Iterator[None]:
    """`inspect_` returns the result to go on with, in all that is traced meanwhile."""

    def transpose(primitive: Any, rule: Any, cotangent: Any, *operands: Any, **params: Any) -> Any:
        results = rule(cotangent, *operands, **params)
        linear = [at for at, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
        if len(linear) != 1 or not isinstance(cotangent, jax.Array) or _thread.unwatched:
            return results
        (at,), results, given = linear, list(results), list(operands)
        if isinstance(results[at], jax.Array):
            given[at] = np.zeros(operands[at].aval.shape, operands[at].aval.dtype)
            use = Transposition(primitive, params, given, at, cotangent, results[at])
            results[at] = inspect_(use)
        return results

    rule_of: Any = ad.get_primitive_transpose
    vars(ad)["get_primitive_transpose"] = lambda p: functools.partial(transpose, p, rule_of(p))
    try:
        yield
    finally:
        vars(ad)["get_primitive_transpose"] = rule_of


@functools.cache
def separate_cpu() -> Any:
    """A CPU device with threads of its own, so that a host callback can wait for it."""
    client: Any = xla_client.make_cpu_client(asynchronous=False, num_devices=1)
    return client.devices()[0]
