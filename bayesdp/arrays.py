"""Arrays with labelled axes: alignment of users' input by label, and arithmetic by axis name."""

import datetime
import math
from collections.abc import Callable, Iterator, Mapping, Sequence, ValuesView
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from bayesdp.errors import InputError, TooLargeError, show, show_some

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Bools: TypeAlias = NDArray[np.bool_]
Axes: TypeAlias = tuple[pd.Index, ...]
# One number, an array in the order of the axes, or a pandas Series that aligns by label.
PerCell: TypeAlias = Any

MAX_ANSWER_VALUES = 2**28
# Some of numpy's functions take no more dimensions.
MAX_AXES = 32


def shape_of(axes: Axes) -> tuple[int, ...]:
    return tuple(len(axis) for axis in axes)


def flat_index(axes: Axes) -> pd.Index:
    return axes[0] if len(axes) == 1 else pd.MultiIndex.from_product(axes)


def describe_entry(axes: Axes, flat: int) -> str:
    """Where an entry is, as a phrase to follow a noun: " at sex='F'", or nothing for a single number."""
    places = zip(axes, np.unravel_index(flat, shape_of(axes)) if axes else (), strict=True)
    return " at " * bool(axes) + ", ".join(f"{axis.name}={show(axis[i])}" for axis, i in places)


def check_axes(count: int) -> None:
    if count > MAX_AXES:
        raise TooLargeError(f"the table has {count:,} axes; the limit is {MAX_AXES}. Leave some out.")


def check_answer_size(draws: int, entries: int) -> None:
    if draws * entries > MAX_ANSWER_VALUES:
        affordable = MAX_ANSWER_VALUES // entries
        raise TooLargeError(
            f"it needs {entries:,} values in each of {draws:,} draws, {draws * entries * 8 / 1e9:,.1f} GB; "
            f"the limit is {MAX_ANSWER_VALUES:,} values. Ask for a coarser table, or for it in parts"
            + (f", or fit with draws={affordable} or fewer." if affordable else ".")
        )


def plain(value: Any) -> Any:
    """A numpy number or text as Python's own, which is exact at any size."""
    numpy_scalar = isinstance(value, np.generic | np.ndarray) and not value.ndim
    return value.item() if numpy_scalar and value.dtype.kind in "biufU" else value


def freeze(name: str, given: Any) -> PerCell:
    """A private, read-only copy of numbers: a Series if they came with labels, or else an array."""
    if isinstance(given, Mapping):
        given = pd.Series(_flatten(given))
    elif hasattr(given, "dims") and hasattr(given, "to_series"):
        given = _from_xarray(name, given)
    elif isinstance(given, pd.DataFrame):
        given = given.stack(list(range(given.columns.nlevels)), future_stack=True)
    elif isinstance(given, Iterator | ValuesView):
        given = list(given)
    labels = given.index if isinstance(given, pd.Series) else None
    try:
        if labels is not None:
            given = given.to_numpy(dtype=object, na_value=np.nan)
        elif isinstance(given, np.ma.MaskedArray):
            given = np.ma.filled(given.astype(np.float64), np.nan)
        if (raw := np.asarray(given)).dtype.kind in "cmM":
            raise TypeError(f"it holds {raw.dtype}")
        values = raw.astype(np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(
            f"{name} is not a table of numbers ({error}). Give a number, rows of equal length, or numbers "
            "labelled by a dict, pandas or xarray; for a frame with one row per cell use Release.from_frame."
        ) from None
    values.flags.writeable = False
    return values if labels is None else pd.Series(values, index=labels.copy(), copy=False)


def _flatten(nested: Mapping[Any, Any]) -> dict[Any, Any]:
    if not nested or not all(isinstance(inner, Mapping) for inner in nested.values()):
        return dict(nested)
    return {
        (outer, *(key if isinstance(key, tuple) else (key,))): value
        for outer, inner in nested.items()
        for key, value in _flatten(inner).items()
    }


def _from_xarray(name: str, given: Any) -> Any:
    if bare := [dim for dim in given.dims if dim not in given.coords]:
        raise InputError(f"{name} has no labels along {show_some(bare)}. Add coords, or pass its .values.")
    return given.to_series() if given.dims else given.values


def align(
    name: str, given: PerCell, axes: Axes, *, spread: bool = False, needed: Bools | bool = True
) -> Floats:
    """Lay frozen numbers out along `axes`.

    With `spread`, one number stands for every entry and labelled numbers may leave out named axes.
    Labelled numbers must cover the flat mask `needed`; other entries that they leave out are NaN.
    """
    shape = shape_of(axes)
    if isinstance(given, pd.Series):
        values, present = align_labelled(name, given, axes, spread=spread)
        if (missing := ~present.reshape(-1) & needed).any():
            raise InputError(
                f"{name} has no value{describe_entry(axes, int(missing.argmax()))}. Give every label."
            )
        return values
    if given.shape == shape or (given.ndim == 0 and spread):
        return np.broadcast_to(given, shape)
    if given.size == 1 == math.prod(shape):
        return np.reshape(given, shape)
    wanted = f"shape {shape}, one axis for each of {show_some(axis.name for axis in axes)} in that order"
    raise InputError(
        f"{name} has shape {given.shape}, but needs {wanted if axes else 'to be one number'}. "
        "Reshape it, or give it labels with a dict, pandas or xarray."
    )


def named_levels(index: pd.Index, names: Sequence[Any]) -> pd.Index:
    """The index with its unnamed levels named for the axes that are left, in order."""
    if index.nlevels == len(names) + 1 > 1:
        # A frame's single column of values adds a level that labels nothing.
        idle = [i for i, name in enumerate(index.names) if name is None and len(index.unique(i)) == 1]
        index = index.droplevel(idle[-1]) if idle else index
    if index.nlevels != len(names):
        return index
    left = iter([name for name in names if name not in index.names])
    return index.set_names([next(left) if name is None else name for name in index.names])


def align_labelled(name: str, given: pd.Series, axes: Axes, *, spread: bool = False) -> tuple[Floats, Bools]:
    """Labelled numbers along `axes`, with NaN for those left out, and which entries were given."""
    names = [axis.name for axis in axes]
    index = named_levels(given.index, names)
    levels = list(index.names)
    if not axes and len(given) == 1 and not any(levels) and index.get_level_values(0)[0] == 0:
        return given.to_numpy().reshape(()), np.ones((), dtype=bool)  # a frame's one unlabelled row
    if not set(levels) <= set(names) or len(set(levels)) < (len(levels) if spread else len(names)):
        advice = f"labels for {names}. Name its index levels so, or name a coarsened key with .alias(name)."
        raise InputError(
            f"{name} is labelled by {levels}, but needs {advice if names else 'to be one number.'}"
        )
    used = tuple(axis for axis in axes if axis.name in levels)
    codes = []
    for axis in used:
        places, labels = index.get_level_values(axis.name).factorize(use_na_sentinel=False)
        codes.append(positions(name, axis, labels)[places])
    flat = np.ravel_multi_index(codes, shape_of(used))
    times = np.bincount(flat, minlength=math.prod(shape_of(used)))
    if times.max() > 1:
        raise InputError(f"{name} has two values{describe_entry(used, int(times.argmax()))}. Keep one.")
    values = np.full(len(times), np.nan)
    values[flat] = given.to_numpy()
    kept, shape = [len(axis) if axis.name in levels else 1 for axis in axes], shape_of(axes)
    return np.broadcast_to(values.reshape(kept), shape), np.broadcast_to(times.reshape(kept) > 0, shape)


def positions(name: str, axis: pd.Index, labels: Sequence[Any]) -> Ints:
    """Where each label stands on an axis. An unknown label is an error."""
    wanted = pd.Index(labels, tupleize_cols=False)
    if isinstance(wanted, pd.CategoricalIndex):
        wanted = pd.Index(list(wanted), tupleize_cols=False)
    if isinstance(axis, pd.DatetimeIndex) and wanted.dtype == object:
        wanted = pd.Index([pd.Timestamp(day) if isinstance(day, datetime.date) else day for day in wanted])
    if isinstance(axis, pd.IntervalIndex) or axis.dtype == bool or wanted.dtype == bool:
        # pandas would match a number to the bin around it, and would not match 1 to True.
        lookup = {label: i for i, label in enumerate(axis)}
        found = np.array([lookup.get(label, -1) for label in wanted], dtype=np.int64)
    else:
        found = axis.get_indexer(wanted)
    if (found < 0).any():
        raise InputError(
            f"{name} has the label {show(wanted[int(found.argmin())])}, which {axis.name!r} does not. "
            f"Use its labels: {show_some(axis)}."
        )
    return np.asarray(found, dtype=np.int64)


def ranges_joined(starts: Array, lengths: Array) -> Ints:
    """The `lengths[i]` whole numbers from each `starts[i]`, end to end."""
    return np.asarray(np.repeat(starts - np.cumsum(lengths) + lengths, lengths) + np.arange(lengths.sum()))


def has_fractions(matrix: sparse.csc_array | None) -> bool:
    return matrix is not None and matrix.dtype.kind == "f" and bool((matrix.data % 1).any())


def column_fingerprints(matrix: sparse.csc_array) -> NDArray[np.uint64]:
    """A 64-bit hash of each column: equal for equal columns, and 0 for an empty one."""
    terms = matrix.data.astype(np.float64).view(np.uint64)
    for salt in (0, matrix.indices.astype(np.uint64), 0):
        terms = (terms ^ (terms >> np.uint64(31)) ^ salt) * np.uint64(0xBF58476D1CE4E5B9)
    running = np.concatenate([np.zeros(1, np.uint64), np.cumsum(terms ^ (terms >> np.uint64(29)))])
    return np.asarray(np.diff(running[matrix.indptr]))


@dataclass(frozen=True, eq=False)
class Table:
    """Draws of a table: `values` has the draws first, and then one dimension for each axis."""

    values: Array
    axes: Axes = ()
    # For the outcome of comparisons, the differences that decided it, in the same shape.
    margins: tuple[Array, ...] = ()

    def apply(self, operation: Callable[..., Array], other: object, *, reflected: bool = False) -> "Table":
        """Combine with another table, matching axes by name and entries by label, or with constants."""
        if not isinstance(other, Table):
            constant = freeze("the other operand", other)
            other = Table(align("the other operand", constant, self.axes, spread=True)[None], self.axes)
            if np.isnan(other.values).any():
                raise InputError("the other operand is or holds NaN; give numbers.")
        elif len(self.values) != len(other.values):
            raise InputError(
                f"one answer has {len(self.values):,} draws and the other {len(other.values):,}. "
                "Fit both releases with the same draws=."
            )
        left, right = (other, self) if reflected else (self, other)
        names = [axis.name for axis in left.axes]
        axes = left.axes + tuple(axis for axis in right.axes if axis.name not in names)
        check_axes(len(axes))
        check_answer_size(len(self.values), math.prod(shape_of(axes)))
        sides = left._along(axes), right._along(axes)
        values, margins = _undefined_stays_so(operation, *sides), []
        if operation in _LOGICAL + _COMPARISONS:
            margins = [
                Table(margin, side.axes)._along(axes) for side in (left, right) for margin in side.margins
            ]
            if not margins and operation in _COMPARISONS:
                margins = [_undefined_stays_so(np.subtract, *sides)]
        return Table(values, axes, tuple(np.broadcast_to(margin, values.shape) for margin in margins))

    def _along(self, axes: Axes) -> Array:
        own = {axis.name: i for i, axis in enumerate(self.axes)}
        values = self.values
        for axis in axes:
            if axis.name in own and not (mine := self.axes[own[axis.name]]).equals(axis):
                if len(mine) != len(axis):
                    raise InputError(
                        f"both sides have an axis {axis.name!r}, with {len(axis)} and {len(mine)} labels. "
                        "Give both the same key, or rename one with .alias(name)."
                    )
                values = values.take(positions("the other operand", mine, axis), 1 + own[axis.name])
        order = [0] + [1 + own[axis.name] for axis in axes if axis.name in own]
        return values.transpose(order).reshape(-1, *(len(a) if a.name in own else 1 for a in axes))


_LOGICAL = (np.logical_and, np.logical_or, np.logical_xor)
_COMPARISONS = (np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal)


def _undefined_stays_so(operation: Callable[..., Array], left: Array, right: Array) -> Array:
    if operation in _LOGICAL and not all(
        np.isin(side[~np.isnan(side)], (0, 1)).all() for side in (left, right)
    ):
        raise InputError("&, | and ~ need comparisons on each side. Bracket them: (a > 1) & (b > 2).")
    if operation not in (np.add, np.subtract) or bool in (left.dtype, right.dtype):
        # Products of counts overflow whole numbers, and True + True must be 2.
        left, right = left.astype(np.float64, copy=False), right.astype(np.float64, copy=False)
    with np.errstate(all="ignore"):
        values = operation(left, right)
    if values.dtype == bool and (undefined := np.isnan(left) | np.isnan(right)).any():
        return np.where(undefined, np.nan, values)
    return values


OPERATORS: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "**": np.power,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "&": np.logical_and,
    "|": np.logical_or,
    "not": np.logical_xor,
    "abs": lambda values, _: np.abs(values),
}
# These are held as the others are, with 1 on their right.
UNARY = ("not", "abs")


def _operator(symbol: str, reflected: bool = False) -> Callable[..., Any]:
    return lambda self, other: self._combine(symbol, other, reflected)


class Arithmetic:
    """Python's operators for queries and answers, all routed to `_combine`."""

    # Make numpy and pandas hand `array * self` over, rather than loop over it.
    __array_ufunc__ = None
    __pandas_priority__ = 5000

    def _combine(self, symbol: str, other: object, reflected: bool) -> Self:
        raise NotImplementedError

    __add__, __radd__ = _operator("+"), _operator("+", True)
    __sub__, __rsub__ = _operator("-"), _operator("-", True)
    __mul__, __rmul__ = _operator("*"), _operator("*", True)
    __truediv__, __rtruediv__ = _operator("/"), _operator("/", True)
    __pow__, __rpow__ = _operator("**"), _operator("**", True)
    __lt__, __le__, __gt__, __ge__ = _operator("<"), _operator("<="), _operator(">"), _operator(">=")
    __eq__, __ne__ = _operator("=="), _operator("!=")
    __and__, __or__ = _operator("&"), _operator("|")
    __hash__ = object.__hash__

    def __neg__(self) -> Self:
        return self._combine("*", -1, True)

    def __abs__(self) -> Self:
        return self._combine("abs", 1, False)

    def __invert__(self) -> Self:
        return self._combine("not", 1, False)

    def __bool__(self) -> bool:
        raise InputError(
            "An uncertain quantity is neither true nor false, so `and`, `or`, `not`, `if` and "
            "`a < x < b` cannot work. Write (a < x) & (x < b); its answer's .mean is the probability."
        )
