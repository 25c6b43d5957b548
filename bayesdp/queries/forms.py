"""Queries as matrices, and the arithmetic that keeps them so."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesdp.arrays import Axes, PerCell, Table, align, check_axes, shape_of
from bayesdp.domain import MAX_CELLS
from bayesdp.errors import InputError, TooLargeError


def check_entries(axes: Axes) -> None:
    check_axes(len(axes))
    if (entries := math.prod(shape_of(axes))) > MAX_CELLS:
        raise TooLargeError(f"the table has {entries:,} entries; the limit is {MAX_CELLS:,}. Use fewer keys.")


@dataclass(frozen=True, eq=False)
class Form:
    """The entries `matrix @ counts`, each divided by `divisors @ counts` if there are any."""

    matrix: sparse.csc_array
    axes: Axes
    divisors: sparse.csc_array | None = None

    @property
    def stacked(self) -> sparse.csc_array:
        if self.divisors is None:
            return self.matrix
        return sparse.vstack([self.matrix, self.divisors], format="csc")

    def combined(self, symbol: str, other: "Form | PerCell") -> "Form | None":
        """The result of an operator, or None if that is neither linear nor a ratio."""
        if not isinstance(other, Form):
            return self._with_constant(symbol, other)
        if symbol not in ("+", "-", "/") or self.divisors is not None or other.divisors is not None:
            return None
        check_entries(tuple({axis.name: axis for axis in self.axes + other.axes}.values()))
        # Tables of row numbers, so that entries pair up as they do in an answer.
        mine = self._rows().apply(lambda left, right: left + 0 * right, other._rows())
        theirs = self._rows().apply(lambda left, right: 0 * left + right, other._rows())
        left, right = (
            form.matrix[rows.values.reshape(-1).astype(np.int64)]
            for form, rows in ((self, mine), (other, theirs))
        )
        if symbol == "/":
            return Form(left, mine.axes, right)
        return Form(left + right if symbol == "+" else left - right, mine.axes)

    def _with_constant(self, symbol: str, constant: PerCell) -> "Form | None":
        if symbol in ("+", "-") and not np.any(constant):
            return self
        if symbol not in ("*", "/"):
            return None
        given = align("the other operand", constant, self.axes, spread=True).reshape(-1)
        with np.errstate(divide="ignore", over="ignore"):
            factors = given if symbol == "*" else 1 / given
        if not np.isfinite(factors).all():
            raise InputError("it is divided by 0, or scaled by NaN or infinity. Use finite factors.")
        return Form((sparse.diags_array(factors) @ self.matrix).tocsc(), self.axes, self.divisors)

    def _rows(self) -> Table:
        shape = shape_of(self.axes)
        return Table(np.arange(math.prod(shape)).reshape(1, *shape), self.axes)
