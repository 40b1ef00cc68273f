"""The `profile` decorator."""

from __future__ import annotations

from ._record import scope

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar, overload

    F = TypeVar("F", bound=Callable[..., Any])

else:

    def overload(function: object) -> object:
        return function


@overload
def profile(
    name: F,
    cat: str = "",
    *,
    args: dict[str, Any] | None = None,
    flops: float = 0,
    bytes: float = 0,
) -> F: ...
@overload
def profile(
    name: str | None = None,
    cat: str = "",
    *,
    args: dict[str, Any] | None = None,
    flops: float = 0,
    bytes: float = 0,
) -> Callable[[F], F]: ...
def profile(
    name: Any = None,
    cat: str = "",
    *,
    args: dict[str, Any] | None = None,
    flops: float = 0,
    bytes: float = 0,
) -> Any:
    """Make each call of a function a scope, named `module.qualname` unless a name is given.

    A coroutine is one scope from start to finish. A generator is one each time it is resumed, so
    that its consumer's time is not counted.
    """
    from . import _wrappers

    def describe(scope_name: str) -> Any:
        return scope(scope_name, cat, args=args, flops=flops, bytes=bytes)

    if name is not None and not isinstance(name, str):
        return _wrappers.wrap(name, describe)
    describe("")  # checks the arguments now
    return lambda function: _wrappers.wrap(function, lambda default: describe(name or default))


def _rebuild_scope(
    name: str, cat: str, args: dict[str, Any] | None, flops: float, bytes: float
) -> object:
    return scope(name, cat, args=args, flops=flops, bytes=bytes)
