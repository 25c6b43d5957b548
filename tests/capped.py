"""Runs code in a process of its own, with little memory and CPU time, so that a blow-up fails one test."""

import multiprocessing
import os
import signal
import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits on a process")
PRELUDE = "import numpy as np, pandas as pd, bayesdp as bd\nfrom bayesdp import col\n"


def _child(code, folder, seconds, gigabytes, connection):
    import resource

    os.chdir(folder)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + int(gigabytes * 2**30),) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
    try:
        exec(PRELUDE + code, {})
        connection.send("finished")
    except BaseException as error:
        connection.send(f"{type(error).__name__}: {error}")


def outcome(code, folder, seconds=10, gigabytes=2):
    """One line: "finished", the exception that the code raised, or how its process died."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["bayesdp", "bayesdp.io.release_reader", "pytest"])
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_child, args=(code, folder, seconds, gigabytes, writer))
    child.start()
    writer.close()
    try:
        return reader.recv() if reader.poll(30 * seconds) else "hung"
    except EOFError:
        child.join()
        return f"died with exit code {child.exitcode}"
    finally:
        child.kill()
        child.join()
