"""A disk cache of compiled kernels that is safe on shared and read-only file systems.

Numba's own cache keeps an index beside the code, which concurrent writers can tear, and misses
changes to helpers in other files. Here each compiled signature is one self-checking file, named
by a hash of everything that it depends on.
"""

import hashlib
import logging
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core import caching, compiler, serialize

log = logging.getLogger(__name__)

PACKAGE = Path(__file__).parent
DIGEST_BYTES = hashlib.sha256().digest_size


class KernelCache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.name = function.__name__
        self.source = _file_digest(Path(function.__code__.co_filename))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        # Numba's cache first imports all of the compiler's tables, which finished code never reads.
        for path in self._paths(sig, target_context.codegen()):
            with suppress(OSError):
                stored = path.read_bytes()
                digest, payload = stored[:DIGEST_BYTES], stored[DIGEST_BYTES:]
                if digest == _digest(path, payload):
                    return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        log.info("Compiling the %s kernel (a few seconds, on first use only)", self.name)
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        payload = serialize.dumps(cres._reduce())
        for path in self._paths(sig, cres.codegen):
            scratch = path.with_suffix(f".{uuid.uuid4().hex}")
            try:
                path.parent.mkdir(parents=True, exist_ok=True)
                scratch.write_bytes(_digest(path, payload) + payload)
                scratch.replace(path)
                return
            except OSError:
                with suppress(OSError):
                    scratch.unlink()

    def _paths(self, sig: Any, codegen: Any) -> list[Path]:
        # `mangling_args` spells a type out in full, where `str` may not.
        arguments = [(str(argument), argument.mangling_args) for argument in sig]
        key = repr((_toolchain(), self.source, arguments, codegen.magic_tuple()))
        name = f"{self.name}-{hashlib.sha256(key.encode()).hexdigest()[:32]}.kernel"
        return [folder / name for folder in _folders()]


def _folders() -> list[Path]:
    """Where kernels are looked for, and stored in the first that can be written."""
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR) / "pe_kernels"]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [PACKAGE / "__pycache__", Path(user_cache) / "pe_kernels"]


@cache
def _toolchain() -> tuple[object, ...]:
    sources = [_file_digest(path) for path in sorted(PACKAGE.glob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return sources, versions, numba.config.BOUNDSCHECK, int(numba.config.OPT)


@cache
def _file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def _digest(path: Path, payload: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + payload).digest()
