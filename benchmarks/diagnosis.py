"""The confusion table of `diagnose`, over simulated traffic with planted causes.

Usage: diagnosis.py [TRIALS [FIRST_SEED]]. Each trial is another kind of agent, with 400 runs a release.
"""

import sys
import tempfile
from collections import Counter, defaultdict
from multiprocessing import Pool
from pathlib import Path

from spanbook.features.releases.diagnose import diagnose
from spanbook.features.shared.filters import RunFilter
from spanbook.settings import Settings
from spanbook.storage.store import Store

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.traffic import CAUSES, World, trial

TRIALS = 100
# Seeds below this one were used in developing the method, or by the tests.
FIRST_SEED = 1000
RUNS = 400
CASES = (*CAUSES, "traffic_mix", "no change", "two causes", "missing telemetry")
ANSWERS = ("right cause and slice", "right cause, other slices", "another cause", "inconclusive", "no regression")


def answers(seed):
    world, found = World(seed), {}
    with tempfile.TemporaryDirectory() as home:
        store = Store(Settings(home=home))
        trials = {case: trial(world, case) for case in CASES}
        spans = world.spans("base", RUNS)
        store.add(spans + [span for case in CASES for span in world.spans(case, RUNS, **trials[case][0])])
        with store.read() as snapshot:
            for case, (_, slices) in trials.items():
                report = diagnose(snapshot, "base", case, RunFilter())
                if report.root_cause is None:
                    found[case] = report.conclusion.replace("_", " ")
                else:
                    found[case] = ANSWERS[2 if report.root_cause != case else report.affected_slices != slices]
    return found


def main():
    trials, first = map(int, (*sys.argv[1:], *(TRIALS, FIRST_SEED)[len(sys.argv) - 1 :]))
    table = defaultdict(Counter)
    with Pool() as pool:
        for found in pool.imap_unordered(answers, range(first, first + trials)):
            for case, answer in found.items():
                table[case][answer] += 1
    print(f"| Planted, in {trials} trials | {' | '.join(answer.capitalize() for answer in ANSWERS)} |")
    print("|---" * (len(ANSWERS) + 1) + "|")
    for case in CASES:
        print(f"| {case} | {' | '.join(str(table[case][answer] or '') for answer in ANSWERS)} |")


if __name__ == "__main__":
    main()
