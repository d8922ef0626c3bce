"""Compiling plain Python functions with Numba: on first use, once a machine, and never from stale source."""

import hashlib
import inspect
import sys
import threading
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}
_OURS = ("polar_env", "agents")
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


def kernel(function: F, extensions: tuple[str, ...] = ()) -> F:
    """`function`, compiled at its first call together with every function of ours that it calls by name.

    The machine code is cached under a hash of all that source, beside it or else in the user's cache folder. It runs
    without the interpreter's lock. `extensions` names modules that teach Numba new types. The plain function stays
    available as `__wrapped__`.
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


def _reach(function: FunctionType, found: dict[Any, bytes]) -> dict[Any, bytes]:
    """The functions, classes and constants that compiling `function` freezes, each with what defines it."""
    found[function] = Path(function.__code__.co_filename).read_bytes()
    body = vars(function).get("compiled", function)
    if body is not function:
        return _reach(body, found) if body else found
    for name in function.__code__.co_names:
        value: Any = function.__globals__.get(name)
        if isinstance(value, int | float | tuple):
            found[function.__module__, name] = repr(value).encode()
        elif callable(value) and value not in found and str(getattr(value, "__module__", "")).startswith(_OURS):
            if isinstance(value, FunctionType):
                _reach(value, found)
            else:
                found[value] = Path(inspect.getfile(value)).read_bytes()
    return found


def _register(function: FunctionType) -> None:
    from numba.extending import overload

    body = vars(function).get("compiled", function)
    if body and function not in _REGISTERED:
        _REGISTERED.add(function)
        options = _OPTIONS | {"no_cfunc_wrapper": True}
        overload(function, jit_options=options, strict=False)(lambda *arguments: body)


def _build(function: FunctionType, extensions: tuple[str, ...], arguments: tuple[Any, ...]) -> Callable[..., Any]:
    import numba
    from numba.core import event

    reached = _reach(function, {})
    modules = [sys.modules[__name__], *map(import_module, extensions)]
    sources = [*reached.values(), *(Path(inspect.getfile(module)).read_bytes() for module in modules)]
    for callee in reached:
        if isinstance(callee, FunctionType) and callee is not function:
            _register(callee)
    # Numba names its cache after the function, and would watch only that function's own file.
    named = FunctionType(function.__code__, function.__globals__)
    named.__qualname__ = f"{function.__name__}_{hashlib.sha256(b''.join(sources)).hexdigest()[:16]}"
    try:
        compiled = numba.njit(named, cache=True, nogil=True, **_OPTIONS)
    except RuntimeError:  # There is no folder to write to, so each process compiles.
        compiled = numba.njit(named, nogil=True, **_OPTIONS)

    class Notice(event.Listener):
        def on_start(self, started: Any) -> None:
            if started.data["dispatcher"] is compiled:
                print(f"Compiling {function.__module__} for this machine; this happens once.", file=sys.stderr)

        def on_end(self, ended: Any) -> None:
            """Nothing more to say."""

    if not numba.config.DISABLE_JIT:
        with event.install_listener("numba:compile", Notice()):
            compiled.compile(tuple(map(numba.typeof, arguments)))
    return compiled
