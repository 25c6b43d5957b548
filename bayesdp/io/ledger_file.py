"""A curator's ledger as an SQLite file, which gives it locks between processes and writes that last."""

import errno
import json
import os
import sqlite3
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

from bayesdp.curator.costs import Cost
from bayesdp.curator.ledger import Charge, Entry, Ledger, Terms
from bayesdp.domain import Domain
from bayesdp.errors import InputError, naming, show
from bayesdp.io.files import as_path
from bayesdp.io.release_file import release_bytes
from bayesdp.io.release_reader import read_release
from bayesdp.release import Release

VERSION = 1
_SECONDS_TO_WAIT = 60
_DISK_FAULTS = {sqlite3.SQLITE_FULL: errno.ENOSPC, sqlite3.SQLITE_IOERR: errno.EIO}


def save(ledger: Ledger, given: str | os.PathLike[str]) -> None:
    path = as_path(given).resolve()
    with ledger.current(), naming(f"Cannot save {path}"):
        if isinstance(ledger.journal, LedgerFile):
            if ledger.journal.path == path:
                ledger.journal.commit([])
                return
            raise InputError(
                f"the ledger is kept in {ledger.journal.path}, and a second file could be spent again. "
                "To publish the results, use curator.release.save."
            )
        file = LedgerFile(path)
        terms = {**vars(ledger.terms), "limit": _write_cost(ledger.terms.limit), "version": VERSION}
        rows = [("terms", json.dumps(terms)), *map(file.row, [ledger.first_domain, *ledger.entries])]
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            raise InputError(
                "it exists, and may be the only account of what was spent. Give another name, or go on with "
                "it by Curator.resume(path, frame)."
            ) from None
        try:
            with file.connected() as connection:
                connection.execute("CREATE TABLE entries (kind TEXT, entry TEXT)")
                file.commit(rows)
        except BaseException:
            path.unlink()  # or it would stand in the way of the next try
            raise
        ledger.journal = file


def resume(given: str | os.PathLike[str]) -> Ledger:
    file = LedgerFile(as_path(given).resolve())
    with file.connected() as connection, file.decoding():
        rows = connection.execute("SELECT entry FROM entries WHERE rowid <= 2").fetchall()
        terms, domain = (json.loads(text) for (text,) in rows)
        if (version := terms.pop("version")) != VERSION:
            raise InputError(f"{file.path} has format {show(version)}, not {VERSION}. Upgrade bayesdp.")
        terms["limit"] = _read_cost(terms["limit"])
        ledger = Ledger(Terms(**terms), file.entry("domain", domain))
    file.seen, ledger.journal = len(rows), file
    with ledger.current():
        return ledger


def _write_cost(cost: Cost) -> dict[str, str]:
    return {unit: str(amount) for unit, amount in vars(cost).items() if amount}


def _read_cost(written: dict[str, str]) -> Cost:
    return Cost(**{unit: Fraction(amount) for unit, amount in written.items()})


def _checked_document(release: Release) -> dict[str, Any]:
    document: dict[str, Any] = json.loads(release_bytes(release))
    return document


class LedgerFile:
    """A row for each entry, in JSON, after those for the terms and the first domain."""

    def __init__(self, path: Path) -> None:
        self.path, self.seen = path, 0
        # The latest domain, and the same as a release file has it.
        self._domain = Domain()
        self._document: dict[str, Any] = {}
        # Results that were paid for, and that the disk had no room for.
        self._waiting: list[tuple[str, str]] = []

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """A transaction that keeps out all others. No connection outlives it, for a fork to inherit."""
        try:
            address = f"{self.path.as_uri()}?mode=rw"
            with (
                self._on_disk(),
                closing(sqlite3.connect(address, timeout=_SECONDS_TO_WAIT, uri=True)) as link,
            ):
                link.execute("BEGIN IMMEDIATE")
                self._connection = link
                yield link
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise InputError(
                f"{self.path} cannot be used as a ledger ({error}). Give a file that Curator.save made, and "
                "that you may write."
            ) from None

    @contextmanager
    def _on_disk(self) -> Iterator[None]:
        """A fault of the disk is an OSError, as it is for any other file."""
        try:
            yield
        except sqlite3.OperationalError as error:
            if (code := _DISK_FAULTS.get(getattr(error, "sqlite_errorcode", 0) & 0xFF)) is None:
                raise
            raise OSError(code, os.strerror(code), str(self.path)) from None

    @contextmanager
    def decoding(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.path} is damaged ({error!r}). Put back the latest copy.") from None

    @contextmanager
    def locked(self) -> Iterator[Iterator[Entry]]:
        with self.connected() as connection:
            rows = connection.execute("SELECT * FROM entries WHERE rowid >= ?", [self.seen]).fetchall()
            if not rows:
                raise InputError(f"{self.path} has lost entries, so it is an old copy. Put back the latest.")
            yield self._news(rows[1:])

    def _news(self, rows: list[tuple[str, str]]) -> Iterator[Entry]:
        for kind, text in rows:
            with self.decoding():
                entry = self.entry(kind, json.loads(text))
            yield entry
            self.seen += 1

    def append(self, entry: Entry) -> None:
        before = self._document, self._domain
        row = self.row(entry)
        try:
            self.commit([row])
        except OSError as error:
            self._document, self._domain = before
            if isinstance(entry, Charge | Domain):
                raise
            self._waiting.append(row)
            warnings.warn(
                f"{error}. The charge is in the ledger, and the result only in memory. Make room, and call "
                "curator.save again.",
                stacklevel=2,
            )

    def commit(self, rows: list[tuple[str, str]]) -> None:
        rows = self._waiting + rows
        with self._on_disk():
            self._connection.executemany("INSERT INTO entries VALUES (?, ?)", rows)
            self._connection.commit()
        self.seen, self._waiting = self.seen + len(rows), []

    def row(self, entry: Entry) -> tuple[str, str]:
        if isinstance(entry, Charge):
            return "charge", json.dumps({**vars(entry), "cost": _write_cost(entry.cost)})
        if isinstance(entry, str):
            return "omitted", json.dumps(entry)
        if isinstance(entry, Domain):
            self._document, self._domain = _checked_document(Release(entry)), entry
            return "domain", json.dumps(self._document)
        try:
            document = _checked_document(Release(self._domain, entry))
        except InputError:  # it has been paid for, so its result must still reach the caller
            return self.row(f"{entry.query}, which a file cannot hold")
        return "observation", json.dumps({k: v for k, v in document.items() if v != self._document.get(k)})

    def entry(self, kind: str, written: Any) -> Any:
        if kind == "charge":
            return Charge(written["what"], _read_cost(written["cost"]), tuple(map(tuple, written["path"])))
        if kind == "domain":
            self._document, self._domain = written, read_release(written).domain
            return self._domain
        if kind == "observation":
            return read_release({**self._document, **written}).observations[0]
        # Anything else may have been a charge.
        if kind != "omitted" or not isinstance(written, str):
            raise ValueError(f"an entry of the kind {kind!r}")
        return written
