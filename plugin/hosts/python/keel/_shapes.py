from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, SupportsIndex, overload

from keel._errors import InputError
from keel._getters import getter

_ANY = -1


def _words(text: str) -> list[str]:
    inner = text.strip().removeprefix("[").removesuffix("]")
    return inner.split(",") if inner.strip() else []


def _parse_bounds(text: str) -> tuple[int, int]:
    if re.fullmatch(r"\?|-1|\d+", text):
        size = _ANY if text == "?" else int(text)
        return size, size
    ends = re.fullmatch(r"(\d*)\.\.(\d*)", text)
    if not ends:
        raise InputError(f"'{text}' is no size of an axis")
    return int(ends[1] or 0), int(ends[2] or _ANY)


class Dimension:
    """The sizes that an axis may have: `7`, `-1` for any, `(1, 512)` or `"1..512"`."""

    def __init__(self, least: DimensionLike = _ANY, most: int | None = None, /) -> None:
        if isinstance(least, Dimension):
            ends = [least._least, least._most]
        elif isinstance(least, str):
            ends = list(_parse_bounds(least.strip()))
        elif isinstance(least, tuple | list):
            ends = list(map(operator.index, least))
        else:
            ends = [operator.index(least), operator.index(least if most is None else most)]
        if len(ends) != 2 or min(ends) < _ANY or _ANY != ends[1] < ends[0] or max(ends) >= 2**63:
            raise InputError(f"{ends} are not the least and the most size of an axis")
        self._least: int = max(ends[0], 0)
        self._most: int = ends[1]

    @staticmethod
    def dynamic() -> Dimension:
        return Dimension()

    @property
    def is_static(self) -> bool:
        return self._least == self._most

    @property
    def is_dynamic(self) -> bool:
        return not self.is_static

    @property
    def min_length(self) -> int:
        return self._least

    @property
    def max_length(self) -> int:
        """-1 where there is no bound."""
        return self._most

    get_min_length = getter(min_length)
    get_max_length = getter(max_length)

    def get_length(self) -> int:
        if self.is_dynamic:
            raise InputError(f"the dimension {self} is dynamic, and has no one length")
        return self._least

    def compatible(self, other: DimensionLike) -> bool:
        both = (self, Dimension(other))
        return all(each._most == _ANY or each._most >= max(both[0]._least, both[1]._least) for each in both)

    def relaxes(self, other: DimensionLike) -> bool:
        """Whether it allows every size that the other does."""
        inner = Dimension(other)
        return self._least <= inner._least and (self._most == _ANY or _ANY != inner._most <= self._most)

    def refines(self, other: DimensionLike) -> bool:
        return Dimension(other).relaxes(self)

    def same_scheme(self, other: DimensionLike) -> bool:
        return self == Dimension(other) or (self.is_dynamic and Dimension(other).is_dynamic)

    def to_string(self) -> str:
        if self.is_static:
            return str(self._least)
        text = f"{self._least or ''}..{'' if self._most == _ANY else self._most}"
        return "?" if text == ".." else text

    def __len__(self) -> int:
        return self.get_length()

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SupportsIndex) and operator.index(other) >= _ANY:
            other = Dimension(other)
        return isinstance(other, Dimension) and (self._least, self._most) == (other._least, other._most)

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<Dimension: {self}>"


DimensionLike = Dimension | SupportsIndex | str | tuple[int, int] | list[int]
ShapeLike = str | Iterable[DimensionLike]


class Shape(list[int]):
    """Fixed sizes, outermost first. It equals a list or a tuple of them."""

    def __init__(self, sizes: str | Iterable[SupportsIndex] = ()) -> None:
        super().__init__(map(int, _words(sizes)) if isinstance(sizes, str) else map(operator.index, sizes))
        if any(size < 0 for size in self):
            raise InputError(f"the shape {self} has a negative size")

    @overload
    def __getitem__(self, index: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, index: slice) -> Shape: ...
    def __getitem__(self, index: SupportsIndex | slice) -> int | Shape:
        return Shape(super().__getitem__(index)) if isinstance(index, slice) else super().__getitem__(index)

    def __setitem__(self, index: Any, size: Any) -> None:
        sizes = list(self)
        sizes[index] = size.get_length() if isinstance(size, Dimension) else size
        super().__setitem__(slice(None), Shape(sizes))

    def to_string(self) -> str:
        return f"[{','.join(map(str, self))}]"

    def __eq__(self, other: object) -> bool:
        return list(self) == list(other) if isinstance(other, list | tuple) else NotImplemented

    def __ne__(self, other: object) -> bool:
        return not self == other

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<Shape: {self}>"


class PartialShape:
    """A shape in which sizes, or even the rank, may be open: `[1, -1, (1, 512)]`, `"1,?,1..512"` or `"..."`."""

    def __init__(self, dimensions: ShapeLike = ()) -> None:
        self._known: list[Dimension] | None = None
        if isinstance(dimensions, PartialShape) and dimensions._known is None:
            return
        sizes = _words(dimensions) if isinstance(dimensions, str) else list(dimensions)
        if sizes != ["..."]:
            self._known = [Dimension(size) for size in sizes]

    @staticmethod
    def dynamic(rank: Dimension | int = _ANY) -> PartialShape:
        count = Dimension(rank)
        return PartialShape("..." if count.is_dynamic else [_ANY] * count.get_length())

    @property
    def _dimensions(self) -> list[Dimension]:
        if self._known is None:
            raise InputError("the shape's rank is dynamic, so it has no dimensions")
        return self._known

    @property
    def rank(self) -> Dimension:
        return Dimension(_ANY if self._known is None else len(self._known))

    @property
    def is_static(self) -> bool:
        return self._known is not None and all(size.is_static for size in self._known)

    @property
    def is_dynamic(self) -> bool:
        return not self.is_static

    def to_shape(self) -> Shape:
        if self.is_dynamic:
            raise InputError(f"the shape {self} is dynamic: use partial_shape, or reshape the model")
        return self.get_min_shape()

    get_shape = to_shape

    def get_min_shape(self) -> Shape:
        return Shape(size.min_length for size in self._known or ())

    def get_max_shape(self) -> Shape:
        return Shape(2**63 - 1 if size.max_length == _ANY else size.max_length for size in self._known or ())

    def get_dimension(self, index: int) -> Dimension:
        return self[index]

    def _on_every_axis(self, other: ShapeLike, holds: Callable[[Dimension, Dimension], bool]) -> bool:
        """False where only one has a rank."""
        ours, theirs = self._known, PartialShape(other)._known
        if ours is None or theirs is None:
            return ours is theirs
        return len(ours) == len(theirs) and all(map(holds, ours, theirs))

    def compatible(self, other: ShapeLike) -> bool:
        theirs = PartialShape(other)
        return self._known is None or theirs._known is None or self._on_every_axis(theirs, Dimension.compatible)

    def relaxes(self, other: ShapeLike) -> bool:
        """Whether it allows every shape that the other does."""
        return self._on_every_axis(other, Dimension.relaxes) or self._known is None

    def refines(self, other: ShapeLike) -> bool:
        return PartialShape(other).relaxes(self)

    def same_scheme(self, other: ShapeLike) -> bool:
        return self._on_every_axis(other, Dimension.same_scheme)

    def to_string(self) -> str:
        return "[...]" if self._known is None else f"[{','.join(map(str, self._known))}]"

    def __copy__(self) -> PartialShape:
        return PartialShape(self)

    def __len__(self) -> int:
        return len(self._dimensions)

    def __iter__(self) -> Iterator[Dimension]:
        return iter(self._dimensions)

    @overload
    def __getitem__(self, index: int) -> Dimension: ...
    @overload
    def __getitem__(self, index: slice) -> PartialShape: ...
    def __getitem__(self, index: int | slice) -> Dimension | PartialShape:
        return PartialShape(self._dimensions[index]) if isinstance(index, slice) else self._dimensions[index]

    def __setitem__(self, index: int, size: DimensionLike) -> None:
        self._dimensions[index] = Dimension(size)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, list | tuple):
            return self._known == list(other)
        return isinstance(other, PartialShape) and self._known == other._known

    __str__ = to_string

    def __repr__(self) -> str:
        return f"<PartialShape: {self}>"
