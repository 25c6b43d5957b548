"""Random expressions and release files that are nearly right, so that they get past the first checks."""

import copy
import json

import pandas as pd

import bayesdp as bd

DOMAIN = bd.Domain(
    age=range(6),
    sex=["F", "M"],
    insured=[False, True],
    grade=bd.Ordered(["low", "high"]),
    day=pd.date_range("2024-01-30", periods=3),
    x=bd.Continuous(0, 1),
    key=range(2**62),
    url=bd.Text(3, "ab"),
).group("age", band=lambda age: f"b{age // 3}")
NUMBERS = [
    "0",
    "1",
    "2",
    "3",
    "-1",
    "0.5",
    "1e308",
    "-1e308",
    "1e-320",
    "1e999",
    "inf",
    "2**63",
    "10**30",
    "True",
]
LABELS = [
    *[
        '"F"',
        '"low"',
        '"b0"',
        '"ab"',
        '""',
        '"2024-01-31"',
        '"2024"',
        '"age"',
        '"x"',
        "None",
        "()",
        "{}",
        "[]",
    ],
    *['date("2024-01-31")', 'date("2024-01-31", "Europe/Paris")', 'date("0001-01-01")', 'duration("NaT")'],
    *['period("2024-01", "M")', 'duration("2 days")', "interval(0, 3)", "infinity(-1)", r'"\ud800"'],
]
# A capital letter in angle brackets stands for a query, condition, key, value, number or list.
GRAMMAR = {
    "Q": [
        *[
            "count()",
            "count(<C>)",
            "count(<C>)",
            "count(<C>)",
            "count(<C>)",
            "histogram(<K>)",
            "histogram(<K>)",
        ],
        *[
            "histogram(<K>, <K>, where=<C>)",
            "sum(<K>)",
            "sum(<K>, clip=(<N>, <N>), by=<K>)",
            "mean(<K>, <C>)",
        ],
        *[
            "cdf(<K>)",
            "cdf(<K>, normalize=False)",
            "quantile(<K>, 0.5)",
            "quantile(<K>, <N>, candidates=<L>)",
        ],
        *["quantile(<K>, 0.5, candidates=<L>)", "linear(<L>)", "linear({<V>: <N>})", "abs(<Q>)", "-<Q>"],
        *[
            "<Q> + <Q>",
            "<Q> / <Q>",
            "<N> * <Q>",
            "<Q> ** <N>",
            "<Q> / <L>",
            "<Q> * {<V>: <N>}",
            "(<Q> < <N>)",
        ],
        *["(not <Q>)", "(<Q> > 1 and <Q> == <Q>)", 'logistic_gradient("insured", {<V>: <N>}, clip=<N>)'],
        *['second_moments(["x", <V>], intercept=<N>)', 'prefixes("x", depth=<N>, opened=<L>)'],
        *['logistic_coefficients("insured", ["x"], penalty=<N>)', 'prefixes("url", opened=<L>)'],
        'standardised_gradient("insured", {"x": <N>}, [<L>], clip=<N>)',
    ],
    "C": [
        *["insured", "<K>", "<K> == <V>", "<K> != <V>", "<K> < <V>", "<K> >= <V>", "<V> < <K> <= <V>"],
        *["<K> < <K>", "<K> == <K>", "<K> in <L>", "(<K>, <K>) in [(<V>, <V>)]", "(<K>).isin(<L>)"],
        *["(<K>).between(<V>, <V>)", "(<K>).startswith(<V>)", "not <C>", "(<C> and <C>)", "(<C> or <C>)"],
    ],
    "K": [
        *DOMAIN.names * 2,
        *[
            "band",
            "<K> // <N>",
            "<K> // 2",
            "(<K>).cut(<L>)",
            "(<K>).cut([-inf, <N>, inf], labels=[<V>, <V>])",
        ],
        *["(<K>).map({<V>: <V>, <V>: <V>})", "insured.map({True: <V>, False: <V>})", "(<K>).alias(<V>)"],
    ],
    "V": [*["<N>"] * 20, *LABELS, "(<V>, <V>)"],
    "N": NUMBERS + NUMBERS[:6],
    "L": [
        "[<V>]",
        "[<V>, <V>]",
        "[<N>, <N>]",
        "[<N>, <N>, <N>]",
        "[0, 3, 6]",
        "range(<N>)",
        "[<L>, <L>]",
        "[]",
    ],
}


def expression(random, kind="Q"):
    """Now and then a part is of the wrong kind."""
    kind = random.choice(list(GRAMMAR)) if random.random() < 0.03 else kind
    text = random.choice(GRAMMAR[kind])
    for each in GRAMMAR:
        while f"<{each}>" in text:
            text = text.replace(f"<{each}>", expression(random, each), 1)
    return text


def _observed(query, mechanism, result, **more):
    return {"query": query, "mechanism": mechanism, "result": result, **more}


_STEPS = ["round", {"clamp": {"low": 0, "high": 90}}, {"times": 2}, {"keep_at_least": [1, 2]}]
OBSERVATIONS = [
    _observed("histogram(sex)", {"name": "laplace", "scale": [2, 3], "steps": _STEPS}, [None, 8]),
    _observed("histogram(sex)", "discrete_laplace", {"F": 3, "M": 4}, epsilon=1, max_rows=2, sensitivity=2),
    _observed(
        "histogram(band)", "exact", {"by": ["band"], "rows": [["a", 1], ["b", 2]]}, measured=[True, True]
    ),
    _observed("count(age > 1)", {"name": "gaussian", "calibration": "analytic"}, 3, epsilon=1, delta=1e-6),
    _observed("count()", {"name": "discrete_gaussian", "calibration": "discrete"}, 3, epsilon=1, delta=1e-6),
    _observed("cdf(age, normalize=False)", "gaussian", [1, 2, 3], rho=0.5, neighbors="replace"),
    _observed("mean(x, clip=(0, 1))", {"name": "laplace", "scale": 0.1}, 0.4),
    _observed("histogram(day)", {"name": "laplace", "scale": 1}, [1, None], measured='day < "2024-01-31"'),
    _observed('count(sex in list("women"))', {"name": "randomized_response", "p": 0.8}, 4),
    _observed("count(age == 1)", {"name": "subsample", "votes": 5}, 2),
    _observed("count(age == 1)", {"name": "bounded_laplace", "scale": 1, "low": 0, "high": 9}, 2),
    _observed("count(age == 1)", {"name": "folded_discrete_laplace", "scale": 1, "low": 0, "high": 9}, 2),
    _observed("quantile(age, 0.5)", {"name": "exponential", "monotonic": False}, 1, epsilon=1),
    _observed("histogram(sex, age)", {"name": "permute_and_flip", "scale": 2}, ["F", 1]),
    _observed('logistic_coefficients("sex", ["x"], penalty=1)', "output_perturbation", [1], epsilon=1),
    _observed('count(url.startswith("a"))', {"name": "laplace", "scale": 1}, 2),
    _observed({"linear": {"by": ["sex"], "rows": [["F", 1], ["M", -1]]}}, "laplace", 2, epsilon=1),
    {"constraint": "histogram(sex)", "low": [0, 1], "high": 50},
]
DOCUMENT = {
    "version": 1,
    "name": "survey",
    "domain": {
        "sex": ["F", "M"],
        "age": {"range": [0, 3, 1]},
        "x": {"continuous": [0, 1]},
        "day": {"dates": ["2024-01-30", "2024-01-31"]},
        "url": {"text": {"max_length": 2, "alphabet": "ab"}},
        "size": {"ordered": [1, 2], "dtype": "int8"},
        "span": {"unordered": [{"interval": [0, 1, "left"]}, {"period": ["2024-01", "M"]}]},
        "pair": {
            "combinations": {"by": ["p", "q"], "rows": [["a", 1], ["b", 1]], "labels": {"p": ["b", "a"]}}
        },
    },
    "groupings": [{"by": ["age", "band"], "rows": [[0, "a"], [1, "a"], [2, "b"]]}],
    "exclude": ['age == 0 and p == "a"'],
    "n": 10,
    "omitted": ["a median"],
    "lists": {"women": ["F"]},
}
VALUES = [
    *[
        None,
        True,
        0,
        1,
        -1,
        2,
        0.5,
        1e308,
        -1e308,
        1e-320,
        1e-9,
        1e9,
        2**63,
        -(2**63),
        10**400,
        "",
        "x",
        "age",
    ],
    *[
        "2024-01-31T00:00+01:00",
        "category",
        "\ud800",
        [],
        {},
        [[]],
        [0, 1],
        [0, 2**70],
        [[1, 2], [3, 4]],
        {"F": {}},
    ],
    *[
        {"date": "9999-12-31"},
        {"duration": "NaT"},
        {"infinity": 1},
        {"interval": [0, 1]},
        {"by": [], "rows": []},
    ],
    json.loads("[" * 70 + "1" + "]" * 70),
]


def _places(value):
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        yield value, key
        if isinstance(item, dict | list):
            yield from _places(item)


def document(random, faults):
    """A release file's contents, with some values replaced, removed, repeated or moved."""
    made = copy.deepcopy({**DOCUMENT, "observations": random.sample(OBSERVATIONS, 1)})
    observations = made["observations"]
    for _ in range(faults):
        places = list(_places(random.choice([made, observations]) or made))
        (holder, key), (other, other_key) = random.choice(places), random.choice(places)
        action = random.random()
        if action < 0.1:
            del holder[key]
        elif action < 0.2 and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[key]))
        elif action > 0.6 and (numbers := [(h, k) for h, k in places if type(h[k]) in (int, float)]):
            holder, key = random.choice(numbers)
            holder[key] = random.choice([v for v in VALUES if type(v) in (int, float)])
        else:
            holder[key] = copy.deepcopy(other[other_key] if action < 0.35 else random.choice(VALUES))
    return made
