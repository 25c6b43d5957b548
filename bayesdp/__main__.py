"""The `bayesdp` command, and `python -m bayesdp`."""

import gc

from bayesdp.cli import main


def run() -> None:
    # Nearly every object here belongs to a library and lives to the end. Searching them for garbage, as
    # modules load and again at exit, would take a third of a small fit's time.
    gc.freeze()
    gc.set_threshold(100_000)
    try:
        main(prog_name="bayesdp")
    finally:
        gc.freeze()


if __name__ == "__main__":
    run()
