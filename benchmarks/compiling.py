"""The CPU time that the first runs after installing spend in Numba's compiler.

    python benchmarks/compiling.py

To compare, run it at the same time with another checkout's folders on PYTHONPATH.
"""

import os
import tempfile
import time
from pathlib import Path


def main(folder):
    os.environ |= {"NUMBA_CACHE_DIR": str(folder / "cache"), "NUMBA_NUM_THREADS": "2"}
    from numba.core import event

    import sonder

    class Timer(event.Listener):
        depth, seconds = 0, 0.0

        def on_start(self, _):
            self.seconds -= time.thread_time() * (self.depth == 0)
            self.depth += 1

        def on_end(self, _):
            self.depth -= 1
            self.seconds += time.thread_time() * (self.depth == 0)

    # The first run is long enough to measure the other agent, and the second too short.
    for seeds, rounds in (1, 100_000), (2, 4096):
        with event.install_listener("numba:compiler_lock", timer := Timer()):
            out = folder / f"run-{seeds}"
            sonder.train("assistive-1", seeds=seeds, rounds=rounds, out=out, progress=False)
        print(f"the first run with {seeds} seeds: {timer.seconds:.1f} s", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
