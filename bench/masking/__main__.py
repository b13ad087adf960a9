"""Accuracy and speed of masking.

python -m bench.masking                      everything, with false alarms on the standard library
python -m bench.masking alarms DIR --show    what is masked in the source files under DIR
python -m bench.masking opinions DIR --show  what other tools find under DIR, and masking does not
"""

import argparse
from collections.abc import Callable
from pathlib import Path

from bench.masking.accuracy import STANDARD_LIBRARY, alarms, recall
from bench.masking.opinions import opinions
from bench.masking.speed import scale, speed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", nargs="?", choices=("recall", "alarms", "opinions", "speed", "scale"))
    parser.add_argument("directory", nargs="?", type=Path, default=STANDARD_LIBRARY)
    parser.add_argument("--show", action="store_true", help="print each finding")
    parser.add_argument("--samples", type=int, default=2000, help="identifiers of each kind")
    parser.add_argument("--mib", type=int, default=1, help="size of the large texts")
    options = parser.parse_args()
    parts: dict[str, Callable[[], None]] = {
        "recall": lambda: recall(options.samples),
        "alarms": lambda: alarms(options.directory, options.show),
        "speed": speed,
        "scale": lambda: scale(options.mib),
    }
    if options.part == "opinions":
        opinions(options.directory, options.show)
    for name, run in parts.items():
        if options.part in (None, name):
            run()


if __name__ == "__main__":
    main()
