import sys
from pathlib import Path

# `python -m` puts the working folder first, where a statistics.py would hide Python's own.
try:
    if Path(sys.path[0]).samefile("."):
        del sys.path[0]
except OSError:  # nothing is imported from a folder that is gone or cannot be searched
    pass

from gpubench.cli import main

sys.exit(main())
