"""Choosing between the custom calls and the `lax` forms."""

from __future__ import annotations

import os
import threading
from contextlib import AbstractContextManager
from typing import Any, get_args

import jax

from jaxops._arguments.static import choice
from jaxops.typing import Implementation


def _checked(caller: str, name: Any, argument: str = "implementation") -> Implementation | None:
    return choice(caller, argument, name, (None, *get_args(Implementation)))


_VARIABLE = "JAXOPS_IMPLEMENTATION"
_PROCESS_DEFAULT = _checked("jaxops", os.environ.get(_VARIABLE) or None, _VARIABLE)

# Part of the key of every `jit` cache, so a function is traced again under another setting.
_setting = jax.make_user_context(None)


def chosen_implementation(caller: str, name: Implementation | None) -> Implementation | None:
    return _checked(caller, name) or _setting.value or _PROCESS_DEFAULT


class _Scope(threading.local):
    """JAX's own context remembers one earlier value, so each entry needs a new one."""

    def __init__(self, name: Implementation | None) -> None:
        self._name = name
        self._entered: list[Any] = []

    def __enter__(self) -> None:
        self._entered.append(_setting(self._name))
        self._entered[-1].__enter__()

    def __exit__(self, *failure: object) -> None:
        self._entered.pop().__exit__(*failure)


def use_implementation(name: Implementation | None) -> AbstractContextManager[Any]:
    """Sets the default implementation inside a `with` block.

    Functions that are called with `implementation=None` use this setting. It holds for the current
    thread. A jitted function that is called under another setting is traced again.

    Args:
        name: `"ffi"` for the kernels, `"xla"` for plain `lax` operations, or `"auto"` to let jaxops
            choose for each operation. None restores the process's default. That is the environment
            variable `JAXOPS_IMPLEMENTATION` if it is set, and otherwise a kernel wherever there is
            one.

    Returns:
        A context manager.

    Examples:
        >>> with jaxops.use_implementation("xla"):
        ...     print(jaxops.pad(jnp.arange(3), (1, 1)))
        [0 0 1 2 0]
    """
    return _Scope(_checked("use_implementation", name))
