"""What must hold of the records that any parser gives."""

import io
import math
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

import msgspec
from support.spans import LONG_AFTER

from spanbook.analysis.run import Run
from spanbook.analysis.summary import call_row, summarise
from spanbook.interfaces.cli.main import main
from spanbook.model.records import Log, Score, Span, run_of
from spanbook.pricing.pricer import Pricer
from spanbook.privacy.redactor import Redactor
from spanbook.settings import Settings
from spanbook.storage.store import Store

REDACTOR = Redactor(Settings(home=""), "a key")
_PRICER = Pricer(None)
# A real store costs as much as some dozens of tries without one.
ONE_STORED_IN = 64


def check_records(redacted, choices, home):
    """Redacted records can be journalled, analysed without ingest's safety net, stored and shown."""
    records = msgspec.json.Decoder(Span | Log | Score).decode_lines(msgspec.json.Encoder().encode_lines(list(redacted)))
    for run_id in dict.fromkeys(run_of(each) for each in records if isinstance(each, Span)):
        spans, scores = ([r for r in records if type(r) is kind and run_of(r) == run_id] for kind in (Span, Score))
        run = Run(run_id, spans, scores, LONG_AFTER)
        for call in run.calls:
            call.price = _PRICER.price(call)
        for row in [*(call_row(run, call) for call in run.calls), summarise(run, _PRICER)]:
            check_columns([row])
    check_columns(records)
    if choices.one_in(ONE_STORED_IN) and choices.may_store:
        Store(Settings(home=str(home))).add(records)
        look_at(home)


def check_columns(rows):
    for row in rows:
        # A log's body is stored as JSON.
        fields = msgspec.structs.asdict(row) | {"body": None}
        numbers = [value for value in fields.values() if type(value) in (int, float)]
        assert all(abs(each) < 2**63 if type(each) is int else math.isfinite(each) for each in numbers), row


def look_at(home):
    for command in ("runs", "digest", "show", "stats", "usage", "export"):
        result = run_command(home, command)
        assert result.code == 0 or command != "runs", result.errors


def run_command(home, *arguments):
    output = io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True)
    with redirect_stdout(output), redirect_stderr(io.StringIO()) as errors:
        code = main([*arguments, "--home", str(home)])
    return SimpleNamespace(code=code, output=output.buffer.getvalue(), errors=errors.getvalue())
