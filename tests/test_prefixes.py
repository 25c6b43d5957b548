"""Measuring trees of prefixes and boxes, and what is made from them."""

import io
import itertools
import math
import warnings

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy.optimize import linprog

import bayesdp as bd
from bayesdp import col
from bayesdp.cli import main
from bayesdp.curator.noise import SeededNoise

SQUARE = bd.Domain(x=bd.Continuous(0, 1), y=bd.Continuous(-3, 5))
WORDS = {"": 300, "a": 900, "ab": 700, "abc": 500, "naïve": 800, "日本": 600, "a\0": 400, "rare": 1, "abd": 2}


def words(text=None, counts=WORDS, **keywords):
    frame = pd.DataFrame({"w": np.repeat(np.array(list(counts), dtype=object), list(counts.values()))})
    return bd.SimulatedCurator(
        frame, bd.Domain(w=text or bd.Text(6)), **{"epsilon": 1e9, "seed": 0, **keywords}
    )


def points(rows=3000, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"x": rng.beta(2, 5, rows), "y": 8 * rng.beta(0.7, 2, rows) - 3})


def measured(curator, *names, **keywords):
    curator.prefixes(*names, **keywords)
    return curator.release


def tree_of(release):
    return release.observations[0].query.tree(release.domain)


@pytest.fixture(scope="module")
def boxes():
    return measured(bd.SimulatedCurator(points(), SQUARE, 1.0, seed=0), "y", "x", epsilon=1.0, depth=5)


@pytest.fixture(scope="module")
def strings():
    return measured(words(), "w", epsilon=1.0)


@pytest.mark.parametrize("dtype", [object, "string[pyarrow]", "string[python]", "category"])
@pytest.mark.parametrize(
    "text", [bd.Text(5), bd.Text(3, "abc"), bd.Text(3, "aé日😀"), bd.Text(2, map(chr, range(97, 400)))]
)
def test_a_string_counts_as_its_longest_prefix_in_the_domain(text, dtype):
    given = ["", "a", "abcabc", "abz", "zab", "aé日😀", "日本", "éééé", "😀😀", None]
    given += [7, b"ab", "ab\ud800c", ["a"], "a\0b"] if dtype is object else []
    frame, domain = pd.DataFrame({"w": pd.Series(given, dtype=dtype)}), bd.Domain(w=text)
    expected = [
        max((each[:end] for end in range(len(each) + 1) if each[:end] in text), key=len)
        for each in (value if isinstance(value, str) else "" for value in given)
    ]
    release = measured(bd.SimulatedCurator(frame, domain, 1e6), "w", epsilon=1e6)
    assert bd.synthesize(release)["w"].tolist() == sorted(expected)
    assert bd.count_outside(frame, domain) == sum(a != b for a, b in zip(given, expected, strict=True))


@pytest.mark.parametrize("text", [bd.Text(3, "ace"), bd.Text(1, "b")])
def test_the_order_of_a_text(text):
    spellings = (itertools.product(text.alphabet, repeat=n) for n in range(text.max_length + 1))
    values = [*sorted(map("".join, itertools.chain(*spellings))), text.top]
    for place, value in enumerate(values[:-1]):
        assert text.after(value) == values[place + 1]
        assert text.past(value) == next(v for v in values[place:] if not v.startswith(value) or v == text.top)


def test_with_no_noise_each_box_has_its_points():
    frame = pd.concat(
        [points(300), pd.DataFrame({"x": [0.5, 1, 9, np.nan, 0.25], "y": [1, 5, -np.inf, 0, -1]})]
    )
    release = measured(bd.SimulatedCurator(frame, SQUARE, 1e6), "x", "y", epsilon=1e6, depth=4, threshold=10)
    leaves = bd.most_likely(release).to_frame()
    x, y = frame["x"].fillna(0).clip(0, 1 - 1e-9), frame["y"].clip(-3, 5 - 1e-9)
    for box in leaves.itertuples():
        assert (
            box.count
            == (x.between(box.x_low, box.x_high, "left") & y.between(box.y_low, box.y_high, "left")).sum()
        )
        assert box.count < 10 or box.x_high - box.x_low == 1 / 16
    assert leaves["count"].sum() == len(frame)


def test_pairs_of_places_keep_their_link():
    domain, rng = bd.Domain(dict.fromkeys("abcd", bd.Continuous(0, 1))), np.random.default_rng(0)
    trips = pd.DataFrame(
        np.repeat([[0.1, 0.1, 0.9, 0.6], [0.9, 0.6, 0.1, 0.1]], 2000, axis=0), columns=list("abcd")
    )
    curator = bd.SimulatedCurator(trips + rng.normal(0, 0.01, trips.shape), domain, 1.0, seed=0)
    made = bd.synthesize(measured(curator, *"abcd", epsilon=1.0, depth=5), seed=0)
    assert ((made["a"] - made["c"]).abs() > 0.7).sum() > 3800 > 0.9 * len(made)


@pytest.mark.parametrize(("terms", "paths"), [({}, 1), ({"max_rows": 3}, 3), ({"neighbors": "replace"}, 2)])
def test_every_path_costs_exactly_epsilon(terms, paths):
    curator = words(epsilon=3.0, **terms)
    release = measured(curator, "w", epsilon=2.0)
    tree, scales = tree_of(release), release.measurements[0].mechanism.scale
    spent = pd.Series(1 / scales).groupby(tree.measured).sum().to_dict()
    for node in tree.leaves[::7].tolist():
        total = 0
        while node:
            total, node = total + spent[node], tree.opened[(node - 1) // 246]
        assert total * paths == pytest.approx(2.0)
    assert release.privacy_cost.epsilon == pytest.approx(2.0) and curator.spent.epsilon == 2.0


def test_the_noise_that_is_recorded_is_the_noise_that_was_drawn(monkeypatch):
    monkeypatch.setattr(SeededNoise, "laplace", lambda _, values, scale: values + round(100 * scale))
    curator = words(bd.Text(3, "abc"), {"ab": 5000, "c": 4000, "abc": 7000})
    release = measured(curator, "w", epsilon=1.0, threshold=1000)
    tree, own = tree_of(release), release.measurements[0]
    true = [
        sum(
            n
            for word, n in {"ab": 5000, "c": 4000, "abc": 7000}.items()
            if (word == s if end else word.startswith(s))
        )
        for s, end in zip(tree.strings(tree.measured), tree.symbol(tree.measured) == 0, strict=True)
    ]
    assert (own.result - true == np.round(100 * own.mechanism.scale)).all() and len(tree.opened) == 4


def test_an_empty_data_set_gives_a_small_tree_and_hardly_a_string():
    def run(seed, **keywords):
        release = measured(words(bd.Text(8, "abcd"), {}, seed=seed), "w", epsilon=1.0, **keywords)
        return len(tree_of(release).opened) - 1, bd.synthesize(release)["w"].nunique()

    opened, false = np.mean([run(seed) for seed in range(150)], axis=0)
    assert opened < 0.05 + 4 * math.sqrt(0.05 / 150) and false < 0.05 + 4 * math.sqrt(0.05 / 150)
    assert np.mean([run(seed, threshold=10)[0] for seed in range(30)]) > 0.5


@pytest.mark.parametrize(
    ("names", "keywords", "message"),
    [
        ("w", {"threshold": 5}, "would explode. Give at least"),
        ("w", {"depth": 3}, "max_length"),
        ("w", {"share": 1}, "share is 1"),
        ("w", {"max_nodes": 10}, "max_nodes is 10"),
        ("w", {"epsilon": 1e-12}, "too much"),
        ("xy", {}, "depth is None"),
        ("xy", {"depth": 41}, "from 1 to 40"),
        ("xw", {"depth": 3}, "one Text"),
        ("xx", {"depth": 3}, "different"),
        ("", {"depth": 3}, "one Text"),
        ("z", {}, "no attribute 'z'"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_spent(names, keywords, message):
    curator = bd.Curator(points(5).assign(w="a"), SQUARE.extended("w", bd.Text(9)), 1.0)
    with pytest.raises(bd.InputError, match=message):
        curator.prefixes(*names, **{"epsilon": 1.0, **keywords})
    with pytest.raises(bd.UnsupportedError, match="not a view"):
        curator.where(col("x") < 0.5).prefixes("w", epsilon=1.0)
    assert curator.spent.epsilon == 0


def test_a_full_tree_stops_growing_without_a_word():
    with warnings.catch_warnings(action="error"):
        curator = bd.SimulatedCurator(points(), SQUARE, 1e6)
        tree = tree_of(measured(curator, "x", "y", epsilon=1e6, depth=12, max_nodes=500))
    assert 400 < tree.size <= 500 and tree.depth(tree.leaves).max() == 12


def test_most_likely_is_the_linear_programmes_optimum(boxes):
    tree, own = tree_of(boxes), boxes.measurements[0]
    (low, high), (lows, highs) = tree.boxes(tree.leaves), tree.boxes(tree.measured)
    inside = ((lows[..., None] <= low[:, None]) & (high[:, None] <= highs[..., None])).all(axis=0)
    weights, errors = 1 / own.mechanism.scale, np.eye(len(inside))
    costs = np.concatenate([np.zeros(len(tree.leaves)), weights, weights])
    optimum = linprog(costs, A_eq=np.hstack([inside, errors, -errors]), b_eq=own.result).fun
    best = bd.most_likely(boxes)
    assert weights @ np.abs(inside @ np.asarray(best) - own.result) == pytest.approx(optimum)
    assert best.attrs["log_likelihood"] == pytest.approx(np.log(np.tanh(weights / 2)).sum() - optimum)


def test_common_strings_are_found_and_none_is_invented(strings):
    found = bd.synthesize(strings)["w"].value_counts()
    assert found.to_dict() == pytest.approx({w: n for w, n in WORDS.items() if n > 10}, abs=40)
    every = bd.synthesize(strings, partial=True)
    assert every["w"][every["w_is_whole"]].value_counts().equals(found)
    total = sum(WORDS.values())
    assert abs(len(every) - total) < 0.2 * (np.sum(bd.most_likely(strings).values) - total)


@pytest.fixture(scope="module")
def trips():
    """Between 100 stations, of which a few are busy."""
    rng, weights = np.random.default_rng(0), 1 / np.arange(1, 101)
    stations = rng.random((100, 2))
    ends = rng.choice(100, (10_000, 2), p=weights / weights.sum())
    frame = pd.DataFrame(stations[ends].reshape(-1, 4), columns=list("abcd"))
    curator = bd.SimulatedCurator(frame, bd.Domain(dict.fromkeys("abcd", bd.Continuous(0, 1))), 1.0, seed=0)
    return stations, frame, measured(curator, *"abcd", epsilon=1.0, depth=7)


def test_synthetic_points_are_as_many_as_least_squares_says(boxes, trips):
    tree, own = tree_of(boxes), boxes.measurements[0]
    inside = np.array([tree.sums(leaf) for leaf in np.eye(len(tree.leaves))]).T[tree.measured]
    weights = np.sinh(0.5 / own.mechanism.scale)
    leaves = np.linalg.lstsq(inside * weights[:, None], own.result * weights)[0]
    assert len(bd.synthesize(boxes)) == pytest.approx(leaves.sum(), abs=1)
    for total, expected in [(bd.Exact(), 2900), (bd.DiscreteLaplace(scale=0.01), 2900)]:
        release = bd.Release(SQUARE, [*boxes.observations, bd.Observation(bd.Count(), total, result=2900)])
        assert len(bd.synthesize(release)) == expected
    assert len(bd.synthesize(bd.Release(SQUARE, boxes.observations, n=(0, 2800)))) == 2800
    _, frame, release = trips
    assert (
        abs(len(bd.synthesize(release)) - len(frame))
        < 300
        < bd.most_likely(release).values.sum() - len(frame)
    )


def test_an_interval_for_origins_allows_for_a_station_in_many_leaves(trips):
    stations, frame, release = trips
    posterior, missed = bd.fit(release, draws=200, seed=0), []
    for a, b in stations[:8]:
        near = col("a").between(a - 0.02, a + 0.02) & col("b").between(b - 0.02, b + 0.02)
        true = (frame["a"].between(a - 0.02, a + 0.02) & frame["b"].between(b - 0.02, b + 0.02)).sum()
        answer = posterior.ask(bd.Count(near))
        missed.append(
            [max(true - high, 0) for high in (answer.interval()[1], np.quantile(answer.draws, 0.95))]
        )
    by_interval, by_draws = np.sum(missed, axis=0)
    assert by_interval < by_draws / 3
    parts = posterior.ask(bd.Histogram(col("a").cut([0, 0.3, 1]), col("b").cut([0, 0.7, 1])))
    assert np.abs(parts._trusting.draws.sum(axis=(1, 2)) - posterior.ask(bd.Count()).draws).max() <= 2


def test_an_answer_says_when_its_sd_is_not_to_be_quoted():
    release = measured(words(counts={"common": 2000, "cousin": 60}), "w", epsilon=0.5, threshold=300)
    posterior = bd.fit(release, draws=200, seed=0)
    for word, is_hidden in [("cousin", True), ("common", False)]:
        answer = posterior.ask(bd.Count(col("w") == word))
        assert ("report the interval" in str(answer)) == is_hidden


def test_any_prefix_gets_an_interval_and_answers_add_up(strings):
    posterior, w = bd.fit(strings, draws=300, seed=0), col("w")

    def count(condition=None):
        return posterior.ask(bd.Count(condition)).draws

    for prefix in ("a", "ab", "na", "naï", "日", "rar", "zzz", ""):
        true, draws = (
            sum(n for word, n in WORDS.items() if word.startswith(prefix)),
            count(w.startswith(prefix)),
        )
        assert abs(draws.mean() - true) < 4 * draws.std() + 3 and draws.std() < 40
    assert (count(w.startswith("a")) == count((w >= "a") & (w < "b"))).all()
    assert (count(w < "abdm") + count(w >= "abdm") == count()).all()
    assert (count(w.isin(["ab", "a"])) == count(w == "ab") + count(w == "a")).all()
    drawn = posterior.synthetic(5, partial=True)
    assert len(drawn) == count()[5] and (drawn["w"][drawn["w_is_whole"]] == "ab").sum() == count(w == "ab")[5]


def test_any_rectangle_is_a_count_of_the_same_records(boxes):
    posterior, x, y = bd.fit(boxes, draws=200, seed=0), col("x"), col("y")
    edges = [0, 0.013, 0.25, 0.31, 1], [-3, -2.9, 0.123, 5]
    table = posterior.ask(bd.Histogram(x.cut(edges[0]), y.cut(edges[1])))
    for draw in (0, 7):
        records = bd.synthesize(posterior, draw=draw)
        assert (np.histogram2d(records["x"], records["y"], edges)[0] == table.draws[draw]).all()
    one = bd.Count((x >= 0.013) & (x < 0.31) & (y < -2.9))
    assert (posterior.ask(one).draws == table.draws[:, 1:3, 0].sum(axis=1)).all()
    assert posterior.ask(one, "population").mean == pytest.approx(posterior.ask(one).mean, rel=0.1)
    parts = sum(posterior.ask(bd.Count(each), "population").draws for each in (x < 0.3, x >= 0.3))
    assert parts == pytest.approx(posterior.ask(bd.Count()).draws)
    assert 0.001 < posterior.predictive_check().reruns[0].p_value < 0.999


def test_within_a_leaf_the_prior_leans_to_a_fuller_neighbour_and_says_so():
    exact = bd.Observation(bd.Prefixes("x", "y", depth=1, opened=[0]), bd.Exact(), result=[1000] * 4)
    posterior = bd.fit(bd.Release(SQUARE, [exact]), seed=0)
    part = posterior.ask(bd.Count((col("x") < 0.1) & (col("y") < 0)))
    assert abs(part.mean - 1000 * 0.2 * 0.75) < 4 * part.sd / 4000**0.5 and part.sd > 100
    leaning = bd.Release(SQUARE, [bd.Observation(exact.query, bd.Exact(), result=[1000, 9000, 0, 0])])
    assert bd.fit(leaning, draws=500, seed=0).ask(bd.Count(col("x") < 0.25)).mean < 450
    assert part.rests_on_prior and not posterior.ask(bd.Count(col("x") < 0.5)).rests_on_prior


def test_a_string_below_a_leaf_is_not_ruled_out():
    rare = {f"z{a}{b}{c}": 1 for a, b, c in itertools.product("abc", "def", "ghi")}
    curator = words(bd.Text(5, "abcdefghiz"), {"abc": 3000, **rare})
    posterior, w = bd.fit(measured(curator, "w", epsilon=0.5), draws=400, seed=0), col("w")
    total, answer = posterior.ask(bd.Count()), posterior.ask(bd.Count(w == "zbeh"))
    assert answer.quantile(0.95) == 0 == answer.interval()[0] and 1 <= answer.interval()[1] < 27
    assert (total - (total - answer)).interval() == answer.interval() == (answer + 0).interval()
    assert (posterior.ask(bd.Count(w != "zbeh")).draws + answer.draws == total.draws).all()
    exact = bd.fit(measured(words(), "w", epsilon=1e6), draws=50, seed=0)
    assert exact.ask(bd.Count(w == "zbeh")).interval() == (0, 0)


def test_a_small_box_within_a_leaf_is_not_ruled_out():
    exact = bd.Observation(bd.Prefixes("x", "y", depth=1, opened=[0]), bd.Exact(), result=[50] * 4)
    x, y = col("x").cut([0, 0.2, 0.201, 1], list("pqr")), col("y").cut([-3, 0, 0.01, 5], list("pqr"))
    table = bd.fit(bd.Release(SQUARE, [exact]), draws=1000, seed=0).ask(bd.Histogram(x, y))
    assert (
        table["q", "q"].quantile(0.95) == 0 and table["q", "q"].interval()[1] == table.interval()[1][1, 1] > 0
    )


def test_strings_go_on_as_they_do_in_the_opened_nodes():
    curator = words(bd.Text(5, "abcdefghiqu"), {f"{first}qu": 900 for first in "abcdefghi"} | {"qu": 60})
    release = measured(curator, "w", epsilon=1e3, threshold=100)
    posterior, w = bd.fit(release, draws=400, seed=0), col("w")
    # "q" is a leaf. A u follows each q that was opened, and is one in three of all the symbols.
    assert posterior.ask(bd.Count(w.startswith("qu"))).mean > 0.7 * 60


@pytest.mark.parametrize("rounded", [True, False])
def test_rounding_that_opened_boxes_show_is_expected_in_the_leaves(rounded):
    rng, domain = np.random.default_rng(0), bd.Domain(x=bd.Continuous(0, 1), y=bd.Continuous(0, 1))
    frame = pd.DataFrame({"x": rng.random(20_000), "y": rng.beta(1, 6, 20_000)})
    frame["x"] = (np.floor(8 * frame["x"]) + 0.1) / 8 if rounded else frame["x"]
    release = measured(
        bd.SimulatedCurator(frame, domain, 1.0, seed=0), "x", "y", epsilon=1.0, depth=5, threshold=150
    )
    posterior, x, sparse = bd.fit(release, draws=300, seed=0), col("x"), col("y") >= 0.5
    lower, both = (posterior.ask(bd.Count(sparse & (x < end))).mean for end in (1 / 16, 1 / 8))
    assert lower / both > 0.8 if rounded else 0.35 < lower / both < 0.65


def test_a_posterior_is_saved_and_loaded(boxes, tmp_path, monkeypatch):
    posterior, query = bd.fit(boxes, draws=50), bd.Count((col("x") < 0.3) & (col("y") > 0.1))
    posterior.save(path := tmp_path / "tree.nc")
    loaded = bd.load(path)
    assert (loaded.ask(query).draws == posterior.ask(query).draws).all()
    assert loaded.synthetic(3).equals(posterior.synthetic(3))
    monkeypatch.setattr("bayesdp.inference.prefixes.engine._MOST_FITS", 2)
    with pytest.warns(bd.FitWarning, match="fitted afresh"):
        bd.load(path)


def test_intervals_of_rectangles_cover():
    covered, rng = [], np.random.default_rng(0)
    for seed in range(5):
        frame = points(2000, seed)
        release = measured(bd.SimulatedCurator(frame, SQUARE, 1.0, seed=seed), "x", "y", epsilon=1.0, depth=6)
        edges = [
            [low, *np.sort(rng.uniform(low, (low + high) / 2, 3)), high] for low, high in ((0, 1), (-3, 5))
        ]
        query = bd.Histogram(col("x").cut(edges[0]), col("y").cut(edges[1]))
        low, high = map(np.asarray, bd.fit(release, draws=300, seed=0).ask(query).interval(0.9))
        true = np.histogram2d(frame["x"], frame["y"], edges)[0]
        covered.append((low <= true) & (true <= high))
    assert np.mean(covered) > 0.9 - 4 * math.sqrt(0.09 / np.size(covered))


def test_a_public_size_and_a_noisy_total_are_used():
    curator = bd.SimulatedCurator(points(), SQUARE, 1.0, n=3000, seed=0)
    release = measured(curator, "x", epsilon=0.5, depth=6)
    assert len(bd.synthesize(release)) == 3000 and bd.fit(release, draws=50).ask(bd.Count()).sd == 0
    total = bd.Observation(bd.Count(), bd.DiscreteLaplace(scale=0.01), result=2990)
    assert (
        bd.fit(bd.Release(SQUARE, release.observations), draws=50).update(total).ask(bd.Count()).mean == 2990
    )


def test_what_a_tree_cannot_answer_is_refused(boxes, strings):
    posterior = bd.fit(strings, draws=20)
    wider = bd.Release(SQUARE.extended("z", range(2)), boxes.observations)
    more = [*boxes.observations, bd.Observation(bd.Count(col("x") < 0.3), bd.Laplace(9), result=3)]
    own = boxes.observations[0]
    gaussian = bd.Release(SQUARE, [bd.Observation(own.query, bd.Gaussian(5), result=own.result)])
    for call, message in [
        (lambda: posterior.ask(bd.Count(col("w").startswith("too long"))), "not a value of Text"),
        (lambda: posterior.ask(bd.Histogram("w")), "cannot be listed"),
        (lambda: posterior.ask(bd.Sum("w")), "no sum"),
        (lambda: bd.fit(wider, draws=20).ask(bd.Count(col("z") == 0)), "nothing of 'z'"),
        (lambda: bd.fit(boxes, draws=20).ask(bd.Mean("x")), "no sums"),
        (lambda: bd.fit(bd.Release(SQUARE, more)), "release of its own"),
        (lambda: bd.fit(boxes, prior=bd.Dirichlet(1)), "Leave the prior out"),
        (lambda: bd.most_likely(gaussian), "plain Laplace"),
        (lambda: bd.Prefixes("x", depth=3, opened=[0, 5]).tree(SQUARE), "children of opened"),
        (lambda: bd.Prefixes("x", depth=1, opened=[0, 1]).tree(SQUARE), "greatest depth"),
    ]:
        with pytest.raises(bd.InputError, match=message):
            call()


def test_a_text_is_an_ordinary_attribute_too(tmp_path):
    curator, w = words(), col("w")
    for condition, count in [
        (w.startswith("ab"), 1202),
        (w == "a", 900),
        (w > "b", 1401),
        (w <= "a\0", 1600),
    ]:
        assert curator.measure(bd.Count(condition), 1e6).result == count
    curator.measure(bd.Count(), 1e6)
    curator.release.save(tmp_path / "counts.json")
    assert bd.most_likely(bd.load(tmp_path / "counts.json")).values.sum() == sum(WORDS.values())


def test_files_and_the_command_line(tmp_path):
    frame = pd.DataFrame({"w": ["ab"] * 3000 + ["b"] * 2000})
    curator = bd.Curator(frame, bd.Domain(w=bd.Text(3, "abc")), 5.0)
    curator.save(tmp_path / "ledger")
    release, path = measured(curator, "w", epsilon=5.0), str(tmp_path / "release.json")
    release.save(path)
    assert bd.Curator.resume(tmp_path / "ledger", frame).release.fingerprint == release.fingerprint

    def run(*arguments):
        result = CliRunner().invoke(main, list(arguments))
        assert result.exit_code == 0, result.output
        return result.stdout

    assert run("synthesize", path).splitlines() == bd.synthesize(release).to_csv(index=False).splitlines()
    run("synthesize", path, "--draw", "2", "--partial", "-o", str(tmp_path / "rows.parquet"))
    assert (pd.read_parquet(tmp_path / "rows.parquet")["w"] == "ab").sum() == pytest.approx(3000, abs=30)
    answer = run("fit", path, "--ask", 'count(w.startswith("b"))', "--format", "csv")
    assert pd.read_csv(io.StringIO(answer))["mean"][0] == pytest.approx(2000, abs=30)


def test_a_table_is_synthesized_too():
    counts = bd.Observation(bd.Histogram("a"), bd.DiscreteLaplace(scale=1), result=[2, -1, 1])
    assert bd.synthesize(bd.Release(bd.Domain(a=list("pqr")), [counts]))["a"].tolist() == ["p", "p", "r"]
