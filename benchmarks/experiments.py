"""What running an experiment costs for each case, beside MLflow's and Phoenix's runners, and its memory.

    python benchmarks/experiments.py [CASES] [--many CASES] [--peers 0]

The task returns its input in capitals, and one evaluator compares that with the expected answer. Each runner traces
the task and stores its answers and scores, one case at a time. The cost of a case is the difference between
CASES and 10 cases, so that it leaves out starting up. It covers reading the cases and, for Phoenix, its server too.
"""

import json
from pathlib import Path

from backends import MLflow, Phoenix, running
from harness import SPANBOOK, Row, argument_parser, memory_rows, print_rows, scratch_home, timed

FEW = 10
MOST_MS = 2
TRIES = 3

TASK = """
def shout(question):
    return question.upper()

def right(output, expected):
    return output == expected
"""
MLFLOW = """
import json, mlflow
from mlflow.genai.scorers import scorer
from task import shout

@scorer
def right(outputs, expectations):
    return outputs == expectations["answer"]

cases = [json.loads(line) for line in open("cases.jsonl")]
data = [{"inputs": {"question": case["input"]}, "expectations": {"answer": case["expected"]}} for case in cases]
mlflow.set_tracking_uri("sqlite:///mlflow.db")
assert mlflow.genai.evaluate(data=data, predict_fn=shout, scorers=[right]).metrics["right/mean"] == 1
"""
PHOENIX = """
import json, sys
from phoenix.client import Client
from task import shout

cases, client = [json.loads(line) for line in open("cases.jsonl")], Client(base_url=sys.argv[1])
inputs, outputs = ([{"text": case[name]} for case in cases] for name in ("input", "expected"))
dataset = client.datasets.create_dataset(name=f"cases {len(cases)}", inputs=inputs, outputs=outputs, timeout=600)
done = client.experiments.run_experiment(
    dataset=dataset,
    task=lambda input: shout(input["text"]),
    evaluators={"right": lambda output, expected: output == expected["text"]},
)
assert len(done["evaluation_runs"]) == len(cases)
"""
QUIET = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_MODEL_CATALOG_URI": "", "PHOENIX_TELEMETRY_ENABLED": "false"}
QUIET |= {"PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false", "DO_NOT_TRACK": "true", "LITELLM_LOCAL_MODEL_COST_MAP": "true"}
# By default MLflow limits its own rate, and has so many workers that they time out waiting for its database.
FASTEST = {f"MLFLOW_GENAI_EVAL_{name}": "1" for name in ("MAX_WORKERS", "MAX_SCORER_WORKERS")}
FASTEST |= {f"MLFLOW_GENAI_EVAL_{name}_RATE_LIMIT": "0" for name in ("PREDICT", "SCORER")}


def run(command, cases):
    with scratch_home(**QUIET, **FASTEST) as environment:
        folder = Path(environment["HOME"])
        (folder / "task.py").write_text(TASK)
        with open(folder / "cases.jsonl", "w") as file:
            for number in range(cases):
                question = f"Where is order {number}, which I placed last week?"
                print(json.dumps({"id": f"case-{number}", "input": question, "expected": question.upper()}), file=file)
        return timed(command, environment)


def ours(cases):
    checked = ["--task", "task:shout", "--evaluator", "task:right", "--min-success", "1"]
    return run([*SPANBOOK, "experiment", "cases.jsonl", *checked], cases)


def for_each_case(measure, cases):
    """Milliseconds of CPU, and of wall time."""
    measure(FEW)  # which compiles its modules
    few, many = measure(FEW), measure(cases)
    return [(more - less) * 1000 / (cases - FEW) for less, more in zip(few, many, strict=True)]


def least_of_ours(cases):
    tries = [ours(cases) for _ in range(TRIES)]
    return min(each.cpu_seconds for each in tries), min(each.seconds for each in tries)


def mlflow(cases):
    done = run([MLflow.python(), "-c", MLFLOW], cases)
    return done.cpu_seconds, done.seconds


def phoenix(cases):
    with scratch_home() as environment, running(backend := Phoenix(environment["HOME"])) as (server, _):
        before = sum(server.cpu_times()[:2])
        done = run([Phoenix.python(), "-c", PHOENIX, f"http://127.0.0.1:{backend.port}"], cases)
        return done.cpu_seconds + sum(server.cpu_times()[:2]) - before, done.seconds


def rows(cases=1000, many=100_000, peers=True):
    own = for_each_case(least_of_ours, cases)
    titles = f"CPU for each of {cases:,} cases, ms", "Wall time for each, ms"
    for title, figure in zip(titles, own, strict=True):
        yield Row(title, figure, MOST_MS, "the limit", share=1)
    for name, measure in (("MLflow", mlflow), ("Phoenix", phoenix)) if peers else ():
        for title, figure, theirs in zip(titles, own, for_each_case(measure, cases), strict=True):
            yield Row(title, figure, theirs, name, lead=3)
    if many:
        peaks = (ours(size).megabytes for size in (many, many // 3))
        yield from memory_rows(f"Peak memory with {many:,} cases, MB", *peaks, "a third of them")


if __name__ == "__main__":
    parser = argument_parser(__doc__)
    parser.add_argument("cases", nargs="?", type=int, default=1000)
    parser.add_argument("--many", type=int, default=100_000)
    parser.add_argument("--peers", type=int, default=1)
    print_rows(rows(**vars(parser.parse_args())))
