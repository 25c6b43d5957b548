"""A full disk, damaged files, Ctrl-C, threads and forks."""

import multiprocessing
import os
import signal
import sqlite3
import sys
import threading
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import engines
import numpy as np
import pandas as pd
import pytest
from capped import needs_linux, outcome
from click.testing import CliRunner

import bayesdp as bd
from bayesdp.arrays import Table
from bayesdp.cli import main

pytestmark = needs_linux
DATA = Path(__file__).parent / "data"
FRAME, DOMAIN = pd.DataFrame({"x": [0, 1, 1]}), bd.Domain(x=range(3000))
# A size at which each job takes a second or more, and the code in which to interrupt it.
LONG = {
    "nested": (100_000, "nested"),
    "counts": (200, "mcmc"),
    "loglinear": (100, "mcmc"),
    "series": (1000, "series"),
    "logistic": (20, "mcmc"),
    "prefixes": (300_000, "prefixes"),
    "most_likely_nested": (1_000_000, "likeliest"),
    "most_likely_search": (200, "likeliest"),
}


@contextmanager
def full_disk(room=100):
    """No file can grow past `room` bytes."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("sample", sorted(path.name for path in DATA.glob("*_v1.*")))
def test_a_full_disk_leaves_the_old_file_and_no_other(sample, tmp_path):
    loaded, path = bd.load(DATA / sample), tmp_path / sample
    path.write_text("old")
    with pytest.raises(OSError, match=sample), full_disk():
        loaded.save(path)
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


@pytest.mark.parametrize(
    "words",
    [
        "fit -o a.csv",
        "fit --plot a.png",
        "fit --synthetic a.csv",
        "fit --save a.nc",
        "synthesize -o a.parquet",
    ],
)
def test_the_command_says_so_in_one_line(words, tmp_path):
    command, option, name = words.split()
    (path := tmp_path / name).write_text("old")
    with full_disk(room=10):
        result = CliRunner().invoke(main, [command, str(DATA / "posterior_v1.nc"), option, str(path)])
    assert result.exit_code == 1 and result.stderr.splitlines()[-1] == f"Error: {path}: File too large"
    assert (path.read_text(), list(tmp_path.iterdir())) == ("old", [path])


def test_a_read_only_file_is_not_replaced(tmp_path, monkeypatch):
    (path := tmp_path / "release.json").write_text("old")
    monkeypatch.setattr(os, "access", lambda *_: False)  # root may write anything
    with pytest.raises(PermissionError, match="release.json"):
        bd.Release(DOMAIN).save(path)
    assert path.read_text() == "old"


def test_a_ledger_that_found_no_room_can_be_saved_later(tmp_path):
    curator, path = bd.Curator(FRAME, DOMAIN, 1), tmp_path / "ledger"
    with pytest.raises(OSError, match="ledger"), full_disk():
        curator.save(path)
    assert not list(tmp_path.iterdir())
    curator.save(path)
    with pytest.raises(OSError, match="ledger"), full_disk():
        curator.measure(bd.Count(), 0.5)
    assert curator.remaining.epsilon == bd.Curator.resume(path, FRAME).remaining.epsilon == 1


def test_a_result_that_was_paid_for_outlasts_a_full_disk(tmp_path):
    curator, path = bd.Curator(FRAME, DOMAIN, 1), tmp_path / "ledger"
    curator.save(path)
    # There is room for the charge, but not for 3,000 results.
    with pytest.warns(UserWarning, match="only in memory"), full_disk(path.stat().st_size + 1000):
        observation = curator.measure(bd.Histogram("x"), 0.25)
    resumed = bd.Curator.resume(path, FRAME)
    assert (resumed.remaining.epsilon, resumed.release.observations) == (0.75, ())
    resumed.measure(bd.Count(), 0.25)
    curator.save(path)
    assert resumed.release.observations[1].result.tolist() == observation.result.tolist()
    assert (len(curator.release.observations), curator.remaining.epsilon) == (2, 0.5)


@pytest.mark.parametrize("row", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "damage", ["entry = '{'", "entry = '[]'", "entry = NULL", "kind = 'chArge', entry = '{}'"]
)
def test_a_damaged_ledger_is_refused(row, damage, tmp_path):
    curator, path = bd.Curator(FRAME, DOMAIN, 1), tmp_path / "ledger"
    curator.measure(bd.Count(), 0.5)
    curator.save(path)
    with closing(sqlite3.connect(path)) as link, link:
        link.execute(f"UPDATE entries SET {damage} WHERE rowid = {row}")
    with pytest.raises(bd.InputError):
        bd.Curator.resume(path, FRAME)


def damaged(data, path, copies):
    for place in np.random.default_rng(0).integers(len(data), size=copies):
        path.write_bytes(data[:place] + bytes([data[place] ^ 0x84]) + data[place + 1 :])
        yield path


@pytest.mark.filterwarnings("ignore:Exception ignored.*File.close")  # h5netcdf's, of a half-opened file
def test_a_damaged_posterior_is_refused_or_unharmed(tmp_path):
    sample, loaded = DATA / "posterior_v1.nc", []
    for path in damaged(sample.read_bytes(), tmp_path / "a.nc", 30):
        with suppress(bd.InputError):
            loaded.append(bd.load(path).ask(bd.Count()).draws)
    assert len(loaded) < 25
    np.testing.assert_equal(loaded, [bd.load(sample).ask(bd.Count()).draws] * len(loaded))


def test_a_damaged_parquet_file_is_no_crash(tmp_path):
    data, read = pd.DataFrame({"town": ["Zürich", "Bern"], "count": [3.5, 4]}).to_parquet(), []
    for path in damaged(data, tmp_path / "a.parquet", 100):
        with suppress(bd.InputError):
            read.append(str(bd.Release.from_frame(path, bd.Laplace(1))))
    assert 0 < len(read) < 100


def run(engine):
    return getattr(engines, engine)()


@pytest.mark.parametrize("engine", LONG)
def test_ctrl_c_leaves_no_thread_and_no_trace(engine):
    expected, threads, over = run(engine), set(threading.enumerate()), threading.Event()
    size, package = LONG[engine]

    def press():
        while not over.wait(0.02):
            stack = traceback.walk_stack(sys._current_frames()[threading.main_thread().ident])
            if any(f"inference/{package}/" in frame.f_code.co_filename for frame, _ in stack):
                os.kill(os.getpid(), signal.SIGINT)
                return

    # A background job starts with the signal ignored.
    before, presser = signal.signal(signal.SIGINT, signal.default_int_handler), threading.Thread(target=press)
    try:
        presser.start()
        with pytest.raises(KeyboardInterrupt):
            getattr(engines, engine)(size)
    finally:
        over.set()
        presser.join()
        signal.signal(signal.SIGINT, before)
    assert np.array_equal(run(engine), expected)
    assert all(thread.daemon for thread in set(threading.enumerate()) - threads)


def test_ctrl_c_at_any_moment_leaves_no_thread_stuck(tmp_path):
    code = """
import signal, threading
from bayesdp.inference.workers import on_threads

signal.signal(signal.SIGALRM, lambda *_: signal.raise_signal(signal.SIGINT))
for delay in np.linspace(1e-5, 1e-3, 150):
    try:
        signal.setitimer(signal.ITIMER_REAL, delay)
        while True:
            on_threads(abs, range(4), 2)
    except KeyboardInterrupt:
        assert threading.active_count() == 1
"""
    assert outcome(code, tmp_path) == "finished"


@pytest.mark.filterwarnings("ignore:.*fork")
def test_threads_and_forks_give_the_draws_that_one_thread_does():
    expected = [run(engine) for engine in LONG]
    with ThreadPoolExecutor(len(LONG)) as pool:
        np.testing.assert_equal(list(pool.map(run, LONG)), expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_equal(pool.map_async(run, LONG).get(timeout=300), expected)


def test_summaries_leave_the_warnings_of_other_threads_alone(monkeypatch):
    answer = bd.Answer("", Table(np.array([[np.nan, 1], [np.nan, np.inf]]), (pd.RangeIndex(2),)))
    with monkeypatch.context() as patch:
        patch.delattr(warnings, "catch_warnings")
        summaries = answer.mean, answer.sd, answer.interval()[0]
    np.testing.assert_equal(summaries, ([np.nan, 1], [np.nan, 0], [np.nan, 1]))
