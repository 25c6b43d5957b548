"""A release as the contents of a release file."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bayesdp.arrays import Ints
from bayesdp.axis import axis_of
from bayesdp.domain import Attribute, Combinations, Continuous, Labels, Ordered
from bayesdp.errors import InputError, naming, show
from bayesdp.grid import Grid
from bayesdp.io.expression_writer import ExpressionWriter
from bayesdp.io.json_values import write_labels, write_numbers
from bayesdp.io.release_schema import MECHANISMS, VERSION, ObservationRecord
from bayesdp.mechanisms import Bounds, Mechanism, Selection
from bayesdp.mechanisms.steps import Clamp, Round, Step, Times
from bayesdp.observation import Observation
from bayesdp.queries import Condition, Linear
from bayesdp.release import Release
from bayesdp.text import Text

_NAMES = {kind: name for name, kind in MECHANISMS.items()}


def write_release(release: Release) -> dict[str, Any]:
    lists: dict[str, Sequence[Any]] = {}
    domain, observations = {}, []
    for name, attribute in release.domain.attributes.items():
        with naming(f"Attribute {name!r}"):
            domain[name] = _attribute(attribute)
    groupings = []
    for source, attribute in release.domain.attributes.items():
        columns = {
            name: (grouping.attribute, grouping.codes)
            for name, grouping in release.domain.groupings.items()
            if grouping.source == source and name not in getattr(attribute, "columns", ())
        }
        if columns:
            with naming(f"The groupings of {source!r}"):
                groupings.append(_rows(columns, **{source: axis_of(source, attribute, ()).values}))
    with naming("An exclusion"):
        whole = release.domain.restricted(release.domain.names, ())  # each rule needs only its own labels
        exclusions = [
            ExpressionWriter(Grid.around(whole, rule), lists).condition(rule)
            for rule in release.domain.exclusions
        ]
    for index, observation in enumerate(release.observations):
        with naming(release.describe(index)):
            writer = ExpressionWriter(release.measurements[index].grid, lists)
            observations.append(_observation(observation, writer))
    return _stated(
        version=VERSION,
        name=release.name,
        domain=domain,
        order=list(domain) if len(domain) > 1 else None,
        groupings=groupings or None,
        exclude=exclusions or None,
        n=release.n,
        omitted=list(release.omitted) or None,
        observations=observations,
        lists={name: write_labels(items) for name, items in lists.items()} or None,
    )


def _stated(**fields: Any) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if value is not None}


def _rows(columns: Mapping[str, tuple[Labels, Ints]], /, **first: pd.Index) -> dict[str, Any]:
    listed = {**first, **{name: labels.index[codes] for name, (labels, codes) in columns.items()}}
    return {
        "by": list(listed),
        "labels": {name: _attribute(labels) for name, (labels, _) in columns.items()},
        "rows": list(map(list, zip(*(write_labels(each.tolist()) for each in listed.values()), strict=True))),
    }


def _attribute(attribute: Attribute) -> Any:
    if isinstance(attribute, Combinations):
        return {"combinations": _rows(attribute.columns)}
    if isinstance(attribute, range):
        if max(map(abs, (attribute.start, attribute.stop))).bit_length() > 1000:
            raise InputError(f"{show(attribute)} is too long to write. Leave it out of the domain.")
        return {"range": [attribute.start, attribute.stop, *[attribute.step] * (attribute.step != 1)]}
    if isinstance(attribute, Continuous):
        return {"continuous": write_labels([attribute.low, attribute.high])}
    if isinstance(attribute, Text):
        return {"text": _stated(**vars(attribute))}
    index, ordered = attribute.index, isinstance(attribute, Ordered)
    labels = write_labels(listed := index.tolist())
    if isinstance(index, pd.DatetimeIndex) and index.tz is None and ordered:
        return {"dates": [label["date"] for label in labels]}
    natural = pd.Index(listed, tupleize_cols=False).dtype
    # Arithmetic on narrow numbers rounds differently, so their type is part of the release.
    dtype = str(index.dtype) if natural.kind in "iuf" and natural != index.dtype else None
    if ordered or dtype or dict in map(type, labels):
        return _stated(**{"ordered" if ordered else "unordered": labels}, dtype=dtype)
    return labels


def _observation(observation: Observation, writer: ExpressionWriter) -> dict[str, Any]:
    query, mechanism, measured = observation.query, observation.mechanism, observation.measured
    text = {"linear": write_numbers(query.weights)} if type(query) is Linear else writer.query(query)
    if type(mechanism) is Bounds:
        return {"constraint": text, **(_bounds(mechanism) or {"low": None})}
    fields = {"query": text, "mechanism": _mechanism(mechanism)}
    for key in ("epsilon", "delta", "rho", "neighbors", "max_rows", "sensitivity"):
        if (value := getattr(observation, key)) != ObservationRecord.model_fields[key].default:
            (fields[key],) = write_labels([value])
    if isinstance(measured, Condition):
        fields["measured"] = writer.condition(measured)
    elif measured is not None:
        fields["measured"] = write_numbers(measured, mask=True)
    chooses = isinstance(mechanism, Selection)
    result = write_labels([observation.result])[0] if chooses else write_numbers(observation.result)
    return {**fields, "result": result}


def _bounds(bounds: Bounds | Clamp) -> dict[str, Any]:
    return _stated(low=write_numbers(bounds.low), high=write_numbers(bounds.high))


def _mechanism(mechanism: Mechanism) -> Any:
    if type(mechanism) not in _NAMES:
        raise InputError(
            f"a release file cannot hold a {type(mechanism).__name__}. "
            f"Use one of: {', '.join(kind.__name__ for kind in _NAMES)}."
        )
    fields = {key: value for key, value in _stated(**vars(mechanism)).items() if value is not False}
    steps = [_step(step) for step in fields.pop("steps", ())]
    parameters = {
        key: value if isinstance(value, str | bool) else write_numbers(value) for key, value in fields.items()
    }
    name = _NAMES[type(mechanism)]
    return _stated(name=name, **parameters, steps=steps or None) if parameters or steps else name


def _step(step: Step) -> Any:
    if isinstance(step, Round):
        return {"round": "toward_zero"} if step.toward_zero else "round"
    if isinstance(step, Clamp):
        return {"clamp": _bounds(step)}
    if isinstance(step, Times):
        return {"times": write_numbers(step.factor)}
    return {"keep_above" if step.strict else "keep_at_least": write_numbers(step.threshold)}
