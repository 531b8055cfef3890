"""How well `incidents` finds what was planted in simulated traffic, and how long it takes over a million runs."""

import sys
from collections import Counter
from contextlib import ExitStack
from multiprocessing import Pool
from pathlib import Path
from random import Random

from spanbook.privacy.keys import load_secret
from spanbook.settings import Settings
from spanbook.storage.parquet.manifest import Segment, write_manifest
from spanbook.storage.parquet.segments import replace_segments
from spanbook.storage.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from harness import SPANBOOK, argument_parser, scratch_home, timed
from support.incident_traffic import DAY, KINDS, World, trial

# Seeds below this one were used in developing the method, or by the tests.
FIRST_SEED = 2_000_000
CASES = (*KINDS, "two at once", "quiet week")
VERDICTS = ("right", "onset off", "one too many", "wrong culprit", "missed")
# Each has a culprit of its own, so that they can be told apart.
PAIRED = ("longer_prompts", "refusing_host", "empty_results", "heavy_user", "slow_model", "failing_tool")
SEGMENTS = 14


def run_trial(job):
    case, seed = job
    if case == "quiet week":
        return case, trial(seed, (), days=7)
    return case, trial(seed, Random(seed).sample(PAIRED, 2) if case == "two at once" else [case])


def print_table(trials, processes):
    jobs = [(case, FIRST_SEED + 1000 * place + number) for place, case in enumerate(CASES) for number in range(trials)]
    with Pool(processes) as pool:
        counts = Counter(pool.imap_unordered(run_trial, jobs))
    print(f"| Planted, in {trials} trials | {' | '.join(each.capitalize() for each in VERDICTS)} |")
    print("|---" * (len(VERDICTS) + 1) + "|")
    for case in CASES:
        print(f"| {case} | {' | '.join(str(counts[case, each] or '') for each in VERDICTS)} |")


def build(home, runs):
    """Store the rows of a week with two incidents, without their spans."""
    store = Store(Settings(home=home))
    load_secret(store.settings)
    store.add([])
    with store.read() as snapshot:
        world = World(FIRST_SEED, ("refusing_host", "longer_prompts"), runs=runs, days=7, users=3000)
        world.define_tables(snapshot.connection)
        for part in range(SEGMENTS):
            # Runs are stored as they come, so a segment has those of one period.
            own = f"FROM simulated_runs WHERE (start_ns // {10**9} - {world.start}) // {7 * DAY // SEGMENTS} = {part}"
            queries = {"runs": own, "calls": f"FROM simulated_calls WHERE run IN (SELECT run {own})"}
            replace_segments(snapshot, [Segment("", {})], queries)
        write_manifest(home, snapshot.manifest)


def print_speed(runs, on_clickhouse):
    from support.clickhouse import running

    with scratch_home() as environment:
        with Pool(1) as pool:
            pool.apply(build, (environment["SPANBOOK_HOME"], runs))
        with ExitStack() as stack:
            if on_clickhouse:
                server = stack.enter_context(running(Path(environment["HOME"])))
                environment["SPANBOOK_STORE"] = stack.enter_context(server.database()).url
                timed([*SPANBOOK, "copy"], environment)
            best = min(timed([*SPANBOOK, "incidents"], environment) for _ in range(3))
    print(best.output.decode())
    print(f"{best.seconds:.1f} s, {best.cpu_seconds:.1f} s of the command's CPU, {best.megabytes:,.0f} MB")


def main():
    parser = argument_parser(__doc__)
    parser.add_argument("--trials", type=int, default=100, help="of each kind; 0 leaves the table out")
    parser.add_argument("--processes", type=int)
    parser.add_argument("--runs", type=int, default=1_000_000, help="in the week that is timed; 0 leaves that out")
    parser.add_argument("--clickhouse", action="store_true", help="time it on ClickHouse, as the tests start it")
    options = parser.parse_args()
    if options.trials:
        print_table(options.trials, options.processes)
    if options.runs:
        print_speed(options.runs, options.clickhouse)


if __name__ == "__main__":
    main()
