"""Every figure of docs/speed.md, each beside its peer. Use an idle machine.

pip install stable-baselines3 jax optax lbforaging
python -m venv PEERS && PEERS/bin/pip install xminigrid jaxmarl cogrid
python benchmarks/speed.py --peers PEERS/bin/python
"""

import argparse
import subprocess
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peers", metavar="PYTHON", help="a Python that has the JAX peers")
    python = parser.parse_args().peers
    for script, *words in (
        ("learners.py", "grid"),
        ("learners.py", "vectors"),
        ("scaling.py", "cores"),
        ("training.py", "games"),
        ("training.py", "pettingzoo"),
        ("environments.py", *(("--peers", python) if python else ())),
        ("cooperation.py",),
        ("scaling.py", "start"),
        ("compiling.py",),
    ):
        print("\n#", script, *words[:1], flush=True)
        subprocess.run([sys.executable, Path(__file__).with_name(script), *words], check=True)


if __name__ == "__main__":
    main()
