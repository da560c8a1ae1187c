from collections.abc import Callable
from typing import Any, TypeVar, cast

Value = TypeVar("Value")


def getter(attribute: Callable[[Any], Value]) -> Callable[[Any], Value]:
    """A property as a method, since OpenVINO has both `shape` and `get_shape()`."""
    return cast(Callable[[Any], Value], cast(property, attribute).fget)
