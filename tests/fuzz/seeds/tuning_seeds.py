"""The tuning files that releases have saved."""

import shutil
import sys
from pathlib import Path

for stored in (Path(__file__).parents[2] / "stored").glob("tuning-*.json"):
    shutil.copy(stored, sys.argv[1])
