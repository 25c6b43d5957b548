"""What the commands print: tables for stdout, and plain lines for stderr."""

import math
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import click

from bayesdp.errors import FitWarning, InputError

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


@contextmanager
def plain_messages() -> Iterator[None]:
    """Show warnings, and errors that the input caused, without Python's file names and tracebacks."""
    with warnings.catch_warnings(action="always", category=FitWarning):
        warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {message}", err=True)
        try:
            yield
        except InputError as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise  # click ends quietly, as `| head` expects
        except OSError as error:
            raise click.ClickException(f"{error.filename or 'Cannot write'}: {error.strerror}") from None
        except MemoryError:
            raise click.ClickException("Out of memory. Use fewer --draws, or ask for less.") from None


def figure(value: float, sd: float) -> str:
    """A number to the second significant digit of its standard deviation."""
    if not math.isfinite(value):
        return "undefined"
    if not sd > 1e-12 * abs(value):
        return f"{value + 0.0:.15g}"
    return f"{value:z.{max(1 - math.floor(math.log10(sd)), 0)}f}"


def interval_text(lower: float, upper: float, sd: float) -> str:
    if math.isnan(lower):
        return "undefined"
    whole = lower % 1 == upper % 1 == 0
    return f"[{figure(lower, 0 if whole else sd)}, {figure(upper, 0 if whole else sd)}]"


def table_text(labels: Mapping[str, Sequence[str]], figures: Mapping[str, Sequence[str]]) -> str:
    """Columns under their headings: labels set to the left, and then figures set to the right."""
    columns = []
    for group, pad in ((labels, str.ljust), (figures, str.rjust)):
        for heading, entries in group.items():
            # A label's line break or escape code must not reach the terminal.
            texts = [_CONTROL.sub(lambda code: repr(code[0])[1:-1], text) for text in (heading, *entries)]
            width = max(map(len, texts))
            columns.append([pad(text, width) for text in texts])
    return "\n".join("  ".join(row).rstrip() for row in zip(*columns, strict=True))
