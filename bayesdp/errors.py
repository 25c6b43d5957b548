"""What bayesdp raises and warns, and the checks on plain arguments that every layer shares."""

import math
import reprlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from numbers import Real

import numpy as np


class InputError(ValueError):
    """The input is wrong. The message gives what was received, what was expected and what to do."""


class UnsupportedError(InputError):
    """The input is valid, but no engine can fit it."""


class TooLargeError(InputError):
    """The input is past a stated limit."""


class BudgetError(InputError):
    """The request would spend more than is left. It was refused, and cost nothing."""


class FitWarning(UserWarning):
    """The posterior is right for the model, but the results cast doubt on the model."""


class ConvergenceWarning(FitWarning):
    """The chains did not converge, so answers may be off by more than their intervals say."""


class MisfitWarning(FitWarning):
    """Results lie further from every possible data set than their stated noise explains."""


class PriorConflictWarning(FitWarning):
    """The results point to a data set that the prior all but rules out."""


@contextmanager
def naming(subject: object) -> Iterator[None]:
    """Start the message of any input error raised inside with what it is about."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{subject}: {error}") from None


def show(value: object) -> str:
    """A value as the user would have typed it, cut short if it is long; failing that, its type."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, int) and value.bit_length() > 256:  # Python refuses to write the longest
        return f"<a number of {value.bit_length():,} bits>"
    if isinstance(value, range):
        ends = (value.start, value.stop, *[value.step] * (value.step != 1))
        return f"range({', '.join(map(show, ends))})"
    return _Brief().repr(value) if isinstance(value, list | tuple | dict | set) else _one_line(value, 80)


def _one_line(value: object, width: int) -> str:
    text, kind = repr(value), type(value).__name__
    if "\n" in text or type(value).__repr__ is object.__repr__:
        return f"{'an' if kind[0] in 'AEIOaeio' else 'a'} {kind}"
    return text if len(text) <= width else f"{text[: width - 3]}..."


class _Brief(reprlib.Repr):
    def repr_instance(self, x: object, level: int) -> str:
        return _one_line(x, self.maxother)


def show_some(values: Iterable[object], limit: int = 6) -> str:
    first = [show(value) for value in islice(values, limit + 1)]
    return ", ".join(first[:limit] + ["..."] * (len(first) > limit))


def number(name: str, value: object, *, finite: bool = True) -> float:
    if isinstance(value, np.ndarray) and not value.ndim:
        value = value.item()
    if isinstance(value, int) and value.bit_length() > 1000:
        raise InputError(f"{name} is more than a float can hold; give a smaller number.")
    if isinstance(value, bool) or not isinstance(value, Real) or math.isnan(value):
        raise InputError(f"{name} is {show(value)}; give a number.")
    if finite and math.isinf(value):
        raise InputError(f"{name} is {show(value)}; give a finite number.")
    return float(value)


def positive(name: str, value: object) -> float:
    if (checked := number(name, value)) <= 0:
        raise InputError(f"{name} is {show(value)}; give a number above 0.")
    return checked


def probability(name: str, value: object) -> float:
    if not 0 < (checked := number(name, value)) < 1:
        raise InputError(f"{name} is {show(value)}; give a number strictly between 0 and 1.")
    return checked


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise InputError(f"{name} is {show(value)}; give True or False.")
    return bool(value)


def as_bounds(name: str, value: object) -> tuple[float, float]:
    ends = [number(name, end, finite=False) for end in np.ravel(np.array(value, dtype=object))]
    if len(ends) != 2 or ends[0] > ends[1]:
        raise InputError(f"{name} is {show(value)}; give (low, high) with low at most high.")
    return ends[0], ends[1]


def whole(name: str, value: object, minimum: int = 0) -> int:
    checked = value if isinstance(value, int) and not isinstance(value, bool) else number(name, value)
    if checked != int(checked) or checked < minimum:
        raise InputError(f"{name} is {show(value)}; give a whole number of at least {minimum}.")
    return int(checked)
