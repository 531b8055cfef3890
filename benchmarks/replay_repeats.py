"""Record each example agent once, then count how many replays in fresh processes give the same output.

    python benchmarks/replay_repeats.py [TIMES] [AGENT...]

The model server is stopped first. Every other replay is of the exported recording, on an empty store. It needs the
`frameworks` extra, and a replay takes as long as its framework takes to import.
"""

import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from harness import SPANBOOK, scratch_home
from support.model_server import ModelServer
from support.replayed_agents import MODES, NAMES, command_for, turns

TIMES = 100


def repeat(name, mode, times):
    command = command_for(name, mode)
    with scratch_home() as environment:
        folder = environment["HOME"]
        environment["TOOL_LOG"] = f"{folder}/log"

        def spanbook(*arguments):
            return subprocess.run([*SPANBOOK, *arguments], cwd=folder, env=environment, capture_output=True, text=True)

        with ModelServer() as server:
            environment |= server.environment()
            server.script(*turns())
            recorded = spanbook("run", "--record", "--", *command)
        recorded.check_returncode()
        spanbook("export", "last", "--format", "recording", "-o", "agent.jsonl").check_returncode()
        same = 0
        for number in range(times):
            source = ["agent.jsonl", "--home", "another"] if number % 2 else ["last"]
            replayed = spanbook("replay", *source, "--", *command)
            if (replayed.returncode, replayed.stderr) == (0, recorded.stdout):
                same += 1
            else:
                print(replayed.stdout, replayed.stderr, file=sys.stderr)
        assert len(Path(folder, "log").read_text().split()) == 2, "a tool ran again"
    print(f"{name:<16}{mode:<8}{same} of {times}", flush=True)
    return same == times


if __name__ == "__main__":
    times = int(sys.argv[1]) if sys.argv[1:] else TIMES
    results = [repeat(name, mode, times) for name in sys.argv[2:] or NAMES for mode in MODES]
    sys.exit(not all(results))
