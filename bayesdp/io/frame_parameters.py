"""Noise and thresholds that a frame gives row by row."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from bayesdp.arrays import Floats
from bayesdp.errors import InputError
from bayesdp.io.frame_cells import Cells
from bayesdp.io.rows import Rows
from bayesdp.mechanisms import Additive, DiscreteGaussian, Gaussian, Mechanism

PARAMETERS = ("noise", "variance", "threshold")


def parameter_columns(
    rows: Rows, mechanism: Mechanism, given: dict[str, Any]
) -> tuple[Mechanism, dict[str, Any]]:
    """The columns that hold parameters, by keyword. `Laplace(frame["scale"])` names one too."""
    parameters = {key: rows.find(key, given[key]) for key in PARAMETERS if key in given}
    field = getattr(mechanism, "noise_field", None)
    stated = getattr(mechanism, field) if field else None
    if isinstance(stated, pd.Series) and not any(stated.index.names) and isinstance(mechanism, Additive):
        for name, column in rows.columns.items():
            aligned = isinstance(column, pd.Series) and column.index.equals(stated.index)
            if aligned and column.dtype.kind in "iuf" and (column == stated).all():
                unstated: dict[Any, Any] = {field: None}
                return replace(mechanism, **unstated), {**parameters, "noise": name}
    sizes = [key for key in parameters if key != "threshold"]
    if parameters and not isinstance(mechanism, Additive) or sizes and not field:
        raise InputError(f"{mechanism} has nothing for {next(iter(parameters))}= to set. Leave that out.")
    if len(sizes) + (stated is not None) > 1:
        raise InputError(f"The noise of {mechanism} is given twice, once by {sizes[0]}=. Give it once.")
    if "variance" in sizes and not isinstance(mechanism, Gaussian | DiscreteGaussian):
        raise InputError(f"variance= is the square of a Gaussian's sigma. For {mechanism}, give noise=.")
    return mechanism, parameters


def with_parameters(
    mechanism: Any, rows: Rows, parameters: dict[str, Any], cells: Cells, absent: str | None
) -> Any:
    for key, name in parameters.items():
        values = rows.numbers(name)
        if (bad := np.isnan(values) | ((values <= 0) & (key != "threshold"))).any():
            found = "empty" if np.isnan(value := values[bad.argmax()]) else f"{value:g}"
            raise InputError(
                f"{rows.place(name, int(bad.argmax()))} is {found}; give each row's {key}"
                f"{', above 0' * (key != 'threshold')}."
            )
        alike = (values == values[:1]).all() and len(values)
        hidden = absent == "suppressed" and (~cells.present & cells.needed).any()
        table = (
            values[0] if alike else cells.laid_out(values, _inferred(name, values, cells) if hidden else 1.0)
        )
        if key == "threshold":
            mechanism = mechanism.keep_at_least(table)
        else:
            mechanism = replace(
                mechanism, **{mechanism.noise_field: table**0.5 if key == "variance" else table}
            )
    return mechanism


def _inferred(name: str, values: Floats, cells: Cells) -> Floats:
    """A parameter for suppressed cells, which have no row, from the label that it follows."""
    options = []
    for axis, column in enumerate(cells.keys):
        if (first := column.first_rows).min() >= 0 and column.determines(values):
            options.append(values[first].reshape([-1 if axis == i else 1 for i in range(len(cells.keys))]))
    if not options or any((option != options[0]).any() for option in options):
        raise InputError(
            f"the column {name!r} does not follow from one label column, so it is unknown for absent rows. "
            "Add those rows, with their parameters and an empty result."
        )
    return options[0]


def refuse_row_order(parameter: Any, rows: Rows, value: str, cells: Cells) -> None:
    """Values that follow the frame's rows would be matched to the wrong cells."""
    if parameter is None or len(cells.axes) > 1:
        return
    labels, index = cells.axes[0][cells.places], getattr(rows.columns[value], "index", None)
    if isinstance(parameter, pd.Series):
        by_rows = parameter.index.name is None and parameter.index.equals(index)
        unclear = by_rows and not parameter.index.equals(labels)
    else:
        unclear = isinstance(parameter, np.ndarray | list) and not labels.equals(cells.axes[0])
    if unclear:
        raise InputError(
            "A per-cell parameter could follow the frame's rows or the domain's cells, which differ. "
            f"Name its column with noise=, or label it: frame.set_index({cells.axes[0].name!r})[column]."
        )
