"""Compiling plain Python functions with Numba: on first use, once a machine, and never from stale source."""

import hashlib
import inspect
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: Any = {"error_model": "numpy", "fastmath": {"contract"}}
_LIBRARIES = ("math", "cmath", "numpy")
"""Numba knows their functions already."""
_BUILDING = threading.Lock()
_REGISTERED: set[FunctionType] = set()


def compiled_as(loops: Callable[..., Any] | None) -> Callable[[F], F]:
    """Give a primitive a second spelling, with the same arguments, that kernels use in its place.

    None marks one whose compiled form is defined by the kernel's `extensions`.
    """

    def bind(function: F) -> F:
        vars(function)["compiled"] = loops
        return function

    return bind


def inlined(function: F) -> F:
    """Mark a small function that kernels copy into its callers, where passing its arguments would cost more than it."""
    vars(function)["inlined"] = True
    return function


def kernel(function: F, extensions: tuple[str, ...] = ()) -> F:
    """`function`, compiled at its first call together with every plain function that it calls by name.

    The machine code is cached under a hash of all that source and of the CPU, beside the source or else in the user's
    cache folder. It runs without the interpreter's lock. `extensions` names modules that teach Numba new types. The
    plain function stays available as `__wrapped__`.
    """
    built: list[Callable[..., Any]] = []

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not built:
            with _BUILDING:
                if not built:
                    built.append(_build(cast(FunctionType, function), extensions, arguments))
        return built[0](*arguments)

    return cast(F, call)


def is_compiling() -> bool:
    """Whether some thread is compiling or loading a kernel."""
    return _BUILDING.locked()


def _described(value: Any) -> Any:
    """What compiling freezes of a value. Code is taken as it is loaded, since its file may have changed since."""
    if isinstance(value, CodeType):
        return value.co_code, value.co_names, value.co_varnames, [_described(each) for each in value.co_consts]
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if isinstance(value, type):
        return getattr(value, "_fields", None), getattr(value, "_field_defaults", None)
    return sorted(value) if isinstance(value, frozenset) else value


def _reach(function: FunctionType, found: dict[Any, Any]) -> dict[Any, Any]:
    """The functions, classes and constants that compiling `function` freezes, each with what defines it."""
    found[function] = _described(function.__code__), function.__defaults__, "inlined" in vars(function)
    body = vars(function).get("compiled", function)
    if body is not function:
        return _reach(body, found) if body else found
    names = function.__code__.co_names
    modules = [value for value in map(function.__globals__.get, names) if isinstance(value, ModuleType)]
    for scope in (function.__globals__, *(vars(module) for module in modules if module.__name__ not in _LIBRARIES)):
        for name, value in ((name, scope[name]) for name in names if name in scope):
            if not isinstance(value, FunctionType):
                if isinstance(value, int | float | complex | str | tuple | type | np.ndarray):
                    found[function, scope["__name__"], name] = _described(value)
            elif value not in found and value.__module__.partition(".")[0] not in _LIBRARIES:
                _reach(value, found)
    return found


def _register(function: FunctionType) -> None:
    from numba.extending import overload

    body = vars(function).get("compiled", function)
    if body and function not in _REGISTERED:
        _REGISTERED.add(function)
        options = _OPTIONS | {"no_cfunc_wrapper": True, "forceinline": "inlined" in vars(function)}
        overload(function, jit_options=options, strict=False)(lambda *arguments: body)


def _disk_cache(function: FunctionType) -> Any:
    """Numba's cache, except that it drops an entry that it cannot read, and skips one that it cannot write."""
    from numba.core.caching import FunctionCache

    class ForgivingCache(FunctionCache):
        def load_overload(self, sig: Any, target_context: Any) -> Any:
            with suppress(Exception):  # Unpickling a damaged file can raise anything.
                loaded = super().load_overload(sig, target_context)
                if loaded is None or loaded.signature.args == tuple(sig):  # Two writers can swap their files.
                    return loaded
            with suppress(OSError):
                self.flush()
            return None

        def save_overload(self, sig: Any, data: Any) -> None:
            with suppress(Exception):
                super().save_overload(sig, data)

    return ForgivingCache(function)


def _build(function: FunctionType, extensions: tuple[str, ...], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    import numba
    from numba.core import event

    reached = _reach(function, {})
    sources = [Path(inspect.getfile(import_module(name))).read_bytes() for name in (__name__, *extensions)]
    for callee in reached:
        if isinstance(callee, FunctionType) and callee is not function:
            _register(callee)
    named = FunctionType(function.__code__, function.__globals__)
    compiled: Any = numba.njit(named, nogil=True, **_OPTIONS)
    if compiled is named:  # NUMBA_DISABLE_JIT leaves the function as it is.
        return named
    # Numba names its files after the function, shares them between CPUs, and watches only that function's own source.
    key = list(reached.values()), sources, numba.__version__, compiled.targetctx.codegen().magic_tuple()
    named.__qualname__ = f"{function.__name__}_{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"
    with suppress(RuntimeError):  # With no folder to write to, each process compiles.
        compiled._cache = _disk_cache(named)

    class Notice(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"] is compiled:
                message = f"Compiling {function.__module__} for this machine; this happens once, in under a minute."
                print(message, file=sys.stderr)

        def on_end(self, ended: Any) -> None:
            """Nothing more to say."""

    with event.install_listener("numba:compile", Notice()):
        compiled.compile(tuple(map(numba.typeof, arguments)))
    return compiled
