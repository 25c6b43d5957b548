"""Sets of cells, and how they combine."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bayesdp.arrays import Bools
from bayesdp.axis import Use
from bayesdp.errors import InputError, TooLargeError, show
from bayesdp.grid import Grid

# Well inside Python's own limit, as each level takes a few calls.
MAX_DEPTH = 100


def too_deep() -> TooLargeError:
    return TooLargeError(
        f"it nests more than {MAX_DEPTH} levels deep, which is the limit. Write it more simply, with .isin "
        "or a Histogram for many alike parts."
    )


def checked_depth(depth: int) -> int:
    if depth > MAX_DEPTH:
        raise too_deep()
    return depth


class Condition:
    """A set of cells. Combine conditions with `&`, `|` and `~`."""

    __array_ufunc__ = None
    depth = 0

    def mask(self, grid: Grid) -> Bools:
        """Which cells meet the condition, shaped to broadcast over the grid."""
        raise NotImplementedError

    def uses(self) -> Iterator[Use]:
        raise NotImplementedError

    def __and__(self, other: "Condition") -> "Condition":
        return Junction.of("and", self, other)

    def __or__(self, other: "Condition") -> "Condition":
        return Junction.of("or", self, other)

    __rand__, __ror__ = __and__, __or__

    def __invert__(self) -> "Condition":
        return Not(self)

    def _refuse_order(self, other: object) -> "Condition":
        raise InputError(
            f"the condition `{self}` is compared with {show(other)}, because &, | and ~ bind tighter than "
            "comparisons. Bracket each one: (col('age') >= 65) & col('insured')."
        )

    __lt__ = __le__ = __gt__ = __ge__ = _refuse_order

    def __bool__(self) -> bool:
        raise InputError(
            f"`{self}` is a condition, not True or False, so `and`, `or`, `not`, `in` and `a <= x < b` would "
            "drop part of it. Write (a <= x) & (x < b), with brackets, or use |, ~, .between and .isin."
        )


def as_condition(given: object) -> Condition:
    if not isinstance(given, Condition):
        raise InputError(
            f"{show(given)} is not a condition. Write one with col, and bracket each comparison: "
            "(col('age') >= 65) & (col('sex') == 'F')."
        )
    return given


@dataclass(frozen=True, eq=False, repr=False)
class Junction(Condition):
    word: str
    parts: tuple[Condition, ...]

    def __post_init__(self) -> None:
        vars(self).update(depth=checked_depth(1 + max((part.depth for part in self.parts), default=0)))

    @staticmethod
    def of(word: str, *sides: object) -> "Junction":
        # Kept flat, so that a condition built in a loop does not nest once for each turn.
        nested = (
            s.parts if isinstance(s, Junction) and s.word == word else (as_condition(s),) for s in sides
        )
        return Junction(word, tuple(part for parts in nested for part in parts))

    def mask(self, grid: Grid) -> Bools:
        met = np.array(self.word == "and")
        for part in self.parts:
            met = met & part.mask(grid) if self.word == "and" else met | part.mask(grid)
        return met

    def uses(self) -> Iterator[Use]:
        return (use for part in self.parts for use in part.uses())

    def __repr__(self) -> str:
        return f" {self.word} ".join(f"({p})" if isinstance(p, Junction) else str(p) for p in self.parts)


@dataclass(frozen=True, eq=False, repr=False)
class Not(Condition):
    part: Condition

    def __post_init__(self) -> None:
        vars(self).update(depth=checked_depth(1 + self.part.depth))

    def mask(self, grid: Grid) -> Bools:
        return ~self.part.mask(grid)

    def uses(self) -> Iterator[Use]:
        return self.part.uses()

    def __repr__(self) -> str:
        return f"not {text}" if (text := str(self.part)).isidentifier() else f"not ({text})"
