"""Do the quoted errors match the scatter about the truth? Prints the spread of each column's pulls.

A pull is (measured - true) / quoted error, and its spread is the standard deviation of the pulls
within 5. Each case is a grid of 576 equal sources, or 256 in a cube, found at
default settings.
"""

import argparse
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from pulls import CASES, cube_pull_spreads, pull_spreads

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=31)
    parser.add_argument("--beam", type=float, nargs=3, default=(5.0, 3.6, 25.0))
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        spreads = {
            name: pull_spreads(parts, args.seed, tuple(args.beam), count=24)
            | cube_pull_spreads(parts, args.seed, tuple(args.beam), count=16)
            for name, parts in CASES.items()
        }
    print("| Column | " + " | ".join(spreads) + " |")
    print("|---" * (len(spreads) + 1) + "|")
    for column in dict.fromkeys(column for case in spreads.values() for column in case):
        cells = (f"{case[column]:.2f}" if column in case else "" for case in spreads.values())
        print(f"| `{column}` | " + " | ".join(cells) + " |")
