"""How kernels are compiled and cached. They allocate nothing, and so need none of Numba's reference counting."""

import fcntl
import functools
import hashlib
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numba.experimental.function_type  # gives callbacks their type
import numpy as np
from llvmlite import ir
from numba.core import caching, ccallback, cgutils, types
from numba.extending import intrinsic

Array: TypeAlias = np.ndarray[Any, Any]
Out: TypeAlias = np.ndarray[Any, Any]  # an array that the kernel writes to
F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True, "fastmath": {"contract"}}


@functools.cache
def cache_folder() -> Path:
    """Named after the sources, not their place, so a copy shipped to an executor finds the same machine code."""
    package = files("itemcf_tasks")
    sources = sorted((*package.joinpath("kernels").iterdir(), package.joinpath("measures.py")), key=lambda f: f.name)
    digest = hashlib.sha256(b"".join(source.read_bytes() for source in sources if source.name.endswith(".py")))
    root = os.environ.get("ITEMCF_CACHE") or f"{os.environ.get('XDG_CACHE_HOME') or '~/.cache'}/itemcf"
    folder = Path(os.path.expanduser(root), f"kernels-{digest.hexdigest()[:16]}")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "lock").touch()
    except OSError:
        print(f"Cannot write to {root}, so each process compiles anew: set ITEMCF_CACHE.", file=sys.stderr)
        return Path(tempfile.mkdtemp(prefix="itemcf-kernels-"))
    return folder


class _Locator(caching._CacheLocator):
    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> int:
        return 0

    def get_disambiguator(self) -> str:
        return "0"

    @classmethod
    def from_function(cls, function: Any, path: str) -> "_Locator":
        return cls()


class _Entries(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _Entries

    def load_overload(self, signature: Any, context: Any) -> Any:
        # The base class first loads Numba's type rules, and SciPy: a third of a second that only compiling needs.
        compiled = self._load_overload(signature, context)
        if compiled is None:
            _say_compiling()
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        # Unlocked, two processes that save different signatures can choose the same file.
        with open(cache_folder() / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            super().save_overload(signature, compiled)


@functools.cache
def _say_compiling() -> None:
    print(f"Compiling kernels, once; they are kept in {cache_folder().parent}.", file=sys.stderr)


def helper(function: F) -> F:
    """A function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


def inlined(function: F) -> F:
    """A helper that is called too often to pay for passing its arrays."""
    return cast(F, numba.njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def kernel(function: F) -> F:
    """A function that Python calls. Arguments not annotated `Out...` go in read-only.

    Numba would otherwise compile each mix of mapped and writable arrays separately.
    """
    compiled = numba.njit(**_OPTIONS)(function)
    compiled._cache = _Cache(function)
    written = [str(p.annotation).startswith("Out") for p in inspect.signature(function).parameters.values()]

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        return compiled(*(value if out else _frozen(value) for value, out in zip(arguments, written, strict=True)))

    return cast(F, call)


def _frozen(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value)(*map(_frozen, value))
    if isinstance(value, np.ndarray):
        value = value.view()
        value.flags.writeable = False
    return value


def callback(function: Callable[..., None], arguments: tuple[Any, ...], cached: bool) -> Any:
    """A compiled function that a kernel takes as an argument, so that the kernel is compiled once for all."""
    options = {"error_model": "numpy", "_nrt": False}
    compiled: Any = ccallback.CFunc(function, (arguments, types.void), {}, options)
    if cached:
        compiled._cache = _Cache(function)
    compiled.compile()
    return compiled


def array_type(dtype: Any, readonly: bool = False) -> Any:
    return types.Array(numba.from_dtype(np.dtype(dtype)), 1, "C", readonly=readonly)


FLOAT, BOOL = types.float64, types.boolean
jitable = numba.extending.register_jitable(error_model="numpy", _nrt=False)


@intrinsic
def _prefetch(_context: Any, array: Any, index: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(array)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, into every level, as data

    return types.void(array, types.int64), generate


# Asks the processor for an element that will soon be read. Any index is safe.
prefetch = cast(Callable[[Array, Any], None], _prefetch)
