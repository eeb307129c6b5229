"""`python -m benchmarks` runs every speed benchmark, and `python -m benchmarks campaigns` the others.

Each gets a process of its own, so that none is measured in another's memory.
"""

import subprocess
import sys
from pathlib import Path


def main() -> int:
    speed = sys.argv[1:] != ["campaigns"]
    status = 0
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        if path.stem.startswith("speed_") == speed and '"__main__"' in path.read_text(encoding="utf-8"):
            print(f"\n== python -m benchmarks.{path.stem}", flush=True)
            status |= bool(subprocess.run([sys.executable, "-m", f"benchmarks.{path.stem}"]).returncode)
    return status


if __name__ == "__main__":
    sys.exit(main())
