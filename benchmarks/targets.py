"""Every speed and size target, as a ratio to a peer in the same run.

    python benchmarks/targets.py [--quick] [--keep FOLDER] [--only PART ...]

The peers are installed on the first run, with pip and npm, under the user's cache folder. Each part's own script
gives its method. A full run needs two quiet cores and 4 GB of disk.
"""

import time
from pathlib import Path

import coding_agents
import collector
import delivery
import sdk
import store
import wire
from harness import argument_parser, memory_rows, print_rows, scratch_home


def import_memory(spans):
    """At full size, even the smaller import has one full merge of segments, which is the peak of each."""
    peaks = []
    for size in (spans, spans // 3):
        with scratch_home() as environment:
            peaks.append(store.imported(size, environment)[1].megabytes)
    return memory_rows(f"Peak memory of an import of {spans:,} spans, MB", *peaks, "a third of it")


# What measures each part, its arguments in a full run, and those in a quick one.
PARTS = {
    "sdk": (sdk.rows, (), (3000, 1)),
    "delivery": (delivery.rows, (15_000, 3), (3000, 1)),
    "wire": (wire.rows, (100,), (5,)),
    "collector": (collector.rows, (200_000, 16_000, 2_500, 10_000_000), (10_000, 500, 110, 35_000)),
    "coding_agents": (coding_agents.rows, (1000,), (20, coding_agents.RESULT_BYTES, 1)),
    "import_memory": (import_memory, (1_200_000,), (6000,)),
}


def rows(options):
    for name in options.only:
        measure, full, quick = PARTS[name]
        keep = {"keep": options.keep} if name == "collector" else {}
        yield from measure(*(quick if options.quick else full), **keep)


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny inputs, to see that it all runs")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="leave the collector's filled store there")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS, metavar="PART", help=", ".join(PARTS))
    options, began = parser.parse_args(), time.monotonic()
    verdicts = [row.is_met for row in print_rows(rows(options))]
    minutes = (time.monotonic() - began) / 60
    print(f"{verdicts.count(True)} met and {verdicts.count(False)} missed, in {minutes:.1f} minutes.")
    if options.quick:
        print("The targets are for full-size inputs, so these verdicts mean little.")


if __name__ == "__main__":
    main()
