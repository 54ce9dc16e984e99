import sys
from pathlib import Path

# `python -m` puts the working folder first, where a statistics.py would hide Python's own.
if Path(sys.path[0]).exists() and Path(sys.path[0]).samefile("."):
    del sys.path[0]

from gpubench.cli import main

sys.exit(main())
