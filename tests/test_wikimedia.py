"""Wikimedia's page views. The rows here are made up, in the layouts of the real files."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import bayesdp as bd
from bayesdp import col
from bayesdp.io.wikimedia import read_wikimedia


def extract(*rows):
    return pd.DataFrame(rows, columns=["date", "country_code", "page_title", "views"])


def law_at(release, **labels):
    """The mechanism and result of one cell, or None if nothing measured it."""
    grid = release.grid
    cell = np.logical_and.reduce(
        [grid.flat((col(name) == label).mask(grid)) for name, label in labels.items()]
    )
    for m in release.measurements:
        if len(rows := m.matrix[:, cell].indices):
            return str(m.mechanism), np.nan_to_num(m.result[rows[0]], nan=-1)
    return None


OLDEST, OLD = "DiscreteLaplace(scale=300).keep_at_least(3500)", "DiscreteLaplace(scale=30).keep_at_least(450)"
NEW = "DiscreteGaussian(sigma=18.2271).keep_at_least(90)"


@pytest.fixture(scope="module")
def every_era():
    rows = [("2017-02-01", "NA", 3500), ("2023-03-05", "US", 90), ("2024-03-01", "PK", 550)]
    rows += [("2024-06-01", "RU", 1000), ("2024-01-01", "HK", 95)]
    return read_wikimedia(extract(*((day, country, "Tea", views) for day, country, views in rows)))


@pytest.mark.parametrize(
    ("country", "date", "expected"),
    [
        ("NA", "2017-02-01", (OLDEST, 3500)),
        ("NA", "2017-02-08", (OLDEST, -1)),
        ("NA", "2017-02-09", (OLD, -1)),
        ("NA", "2022-10-19", None),
        ("NA", "2023-02-05", (OLD, -1)),
        ("NA", "2023-02-06", (NEW, -1)),
        ("NA", "2023-11-13", (OLD, -1)),
        ("US", "2023-03-05", (NEW, 90)),
        ("US", "2023-09-19", (OLD, -1)),
        ("US", "2023-09-20", (NEW, -1)),
        ("PK", "2024-02-14", None),
        ("PK", "2024-02-15", ("DiscreteGaussian(sigma=90.0499).keep_at_least(550)", -1)),
        ("RU", "2024-06-01", ("DiscreteGaussian(sigma=179.838).keep_at_least(1000)", 1000)),
        ("HK", "2024-05-18", (NEW, -1)),
        ("HK", "2024-05-19", None),
    ],
)
def test_each_cell_has_the_noise_of_its_day_and_country(every_era, country, date, expected):
    assert law_at(every_era, country=country, date=date) == expected


def test_every_era_fits_at_once_and_survives_saving(every_era, tmp_path):
    answer = bd.fit(every_era, draws=40, seed=1).ask(bd.Histogram("month", "country")).to_frame()
    assert answer.loc[("2024-01", "PK"), "upper"] == 0 < answer.loc[("2024-03", "PK"), "lower"]
    small = read_wikimedia(extract(("2024-02-10", "NA", "Tea", 95), ("2024-02-20", "PK", "Tea", 600)))
    small.save(tmp_path / "views.json")
    assert bd.load(tmp_path / "views.json").fingerprint == small.fingerprint


def test_one_suppressed_day_has_the_known_answer():
    release = read_wikimedia(extract(("2023-03-01", "FR", "Tea", 500)), end="2023-03-02")
    posterior = bd.fit(release, prior=bd.Dirichlet(1), seed=1)
    answer = posterior.ask(bd.Count(col("date") == "2023-03-02"))
    assert answer.mean == pytest.approx(46.346, abs=4 * answer.mcse + 1.6)  # Dirichlet(1) tilts it by 1 / n


@pytest.fixture
def daily(tmp_path):
    files = {
        "2017-2-8.csv": 'Namibia\tNA\ten.wikipedia\t\t"Heroes\t4000\n',
        "2017-02-09.tsv": 'Namibia\tNA\ten.wikipedia\t7\t"Heroes\t500\n'
        "unknown\t--\tfr.wikipedia\t7\tThé\t451\n",
        "2017-02-10.tsv": "Namibia\tNA\ten.wikipedia\t7\tHeroes_(song)\tQ5\t600\r\n"
        "Namibia\tNA\ten.wikipedia\t8\tNaN\t\t700\r\n",
        "2017-02-12.tsv": "Namibia\tNA\ten.wikipedia\t8\tNaN\t\t800\n",
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    return tmp_path


def test_daily_files(daily):
    release = read_wikimedia(daily)
    series, days = release.grid.labels
    assert [page for _, _, page in series] == ["Thé", "Heroes (song)", "NaN"]
    assert days.day.tolist() == [8, 9, 10, 12]
    assert [law_at(release, item="Q5", date=day)[1] for day in days] == [4000, 500, 600, -1]


@pytest.mark.parametrize("pages", ["Heroes_(song)", "Q5", ['"Heroes'], 7])
def test_a_page_is_followed_through_a_change_of_title(daily, pages):
    release = read_wikimedia(daily, pages=pages, countries="na", start="2017-02-09")
    assert np.nan_to_num(release.measurements[0].result).tolist() == [500, 600, 0]


def test_an_extract_as_an_analyst_saves_it(tmp_path):
    text = "Country_long,ISO2,project,page_id,page_title,wikidata_id,pageviews,date\n"
    text += (
        "Namibia,NA,en.wikipedia,1,Tea,Q6097,450,2023-02-05\nNamibia,NA,en.wikipedia,2,Tea,Q1,90,2023-02-07\n"
    )
    (tmp_path / "views.csv").write_text(text)
    release = read_wikimedia(tmp_path / "views.csv")
    assert release.domain["page"].index.tolist() == ["Tea (1)", "Tea (2)"] and release.grid.shape == (2, 3)
    assert (
        read_wikimedia(pd.read_csv(tmp_path / "views.csv", na_filter=False)).fingerprint
        == release.fingerprint
    )


def test_views_may_have_a_comma_for_thousands(tmp_path):
    (tmp_path / "views.csv").write_text('date,country_code,page_title,views\n2024-01-01,FR,Tea,"2,522"\n')
    assert read_wikimedia(tmp_path / "views.csv").measurements[0].result.tolist() == [2522]


def test_pages_that_are_left_out_still_show_the_law_of_the_united_states():
    rows = extract(("2023-03-05", "US", "Coffee", 95), ("2023-03-06", "US", "Tea", 900))
    release = read_wikimedia(rows, pages="Tea", start="2023-03-05")
    assert [law_at(release, date=day)[0] for day in ("2023-03-05", "2023-03-06")] == [NEW, OLD]


def monthly_coverage(share):
    """Of pages near the threshold, with this share of their views in Poland, under the rule of 150 views."""
    rng, days = np.random.default_rng(7), pd.date_range("2024-04-01", periods=120)
    swings = lfilter([0.7], [1, -0.7], rng.normal(0, 0.3, (40, 120)))
    worldwide = rng.poisson(110 / share * np.exp(rng.normal(0, 0.5, (40, 1)) + swings))
    true = rng.binomial(worldwide, share)
    noisy = bd.DiscreteGaussian(18.227).simulate(true, rng)
    kept = (noisy >= 90) & (worldwide > 150)
    rows = [(days[day], "PL", f"{page:02}", noisy[page, day]) for page, day in np.argwhere(kept)]
    posterior = bd.fit(read_wikimedia(extract(*rows), start=days[0], end=days[-1]), draws=200, seed=1)
    low, high = map(np.asarray, posterior.ask(bd.Histogram("page", "month")).interval(0.9))
    totals = np.add.reduceat(true[kept.any(axis=1)], np.flatnonzero(days.day == 1), axis=1)
    return np.mean((low <= totals) & (totals <= high))


@pytest.mark.parametrize("share", [0.9, 0.3])
def test_days_on_which_a_page_was_not_measured_are_covered(share):
    # A page's months move together, so 40 pages give a standard error of about 0.045.
    assert monthly_coverage(share) > 0.8


def test_they_are_not_if_every_absent_row_counts_as_under_90(monkeypatch):
    monkeypatch.setattr("bayesdp.io.wikimedia_laws._MEASURED_ABOVE", 90)
    assert monthly_coverage(0.9) < 0.4


def test_a_row_from_another_country_shows_that_the_page_was_measured():
    rows = [(f"2024-03-0{day}", "PL", "Tea", 130) for day in (1, 2, 3)] + [("2024-03-04", "DE", "Tea", 500)]
    (observation,) = read_wikimedia(extract(*rows), end="2024-03-05").observations
    assert observation.mechanism.steps[0].threshold.tolist() == [[90] * 5, [90, 90, 90, 90, 130]]


def test_lost_rows_are_noticed():
    days = pd.date_range("2024-03-01", periods=40)
    read_wikimedia(extract(*((day, "FR", "Tea", 900) for day in days)))
    with pytest.warns(bd.MisfitWarning, match="lost"):
        read_wikimedia(extract(*((day, "FR", "Tea", 900) for day in days if day.day % 4)))


@pytest.mark.parametrize(
    ("row", "keywords", "message"),
    [
        (("2022-01-01", "FR", "Tea", 449), {}, "row 1 has 449 views.*none under 450"),
        (("2024-06-01", "CN", "Tea", 900), {}, "published nothing for CN.*risk="),
        (("2024-06-01", "FR", "Tea", 500), {"risk": {"fr": "higher"}}, "none under 1,000"),
        (("2024-01-01", "FR", "Tea", 99), {}, "row 1 has the country, page and day of row 0"),
        (("2024-01-02", None, "Tea", 99), {}, "row 1.*Namibia"),
        (("2024-01-02", "FR", "Tea", 99.5), {}, "row 1.*whole"),
        (("2015-06-30", "FR", "Tea", 9000), {}, "2015-07-01"),
        (("soon", "FR", "Tea", 99), {}, "row 1.*'soon'"),
        (("2024-01-02", "FR", "Tea", 99), {"pages": ["Tea", "Cofee"]}, "'Cofee'"),
        (("2024-01-02", "FR", "Tea", 99), {"start": "1/2/2024"}, "start is"),
        (("2024-01-02", "FR", "Tea", 99), {"value": "hits"}, "value="),
    ],
)
def test_mistakes(row, keywords, message):
    with pytest.raises(bd.InputError, match=message):
        read_wikimedia(extract(("2024-01-01", "FR", "Tea", 95), row), **keywords)
