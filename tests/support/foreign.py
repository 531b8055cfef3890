"""Spans and logs as another tracer sends them, and what Spanbook makes of them."""

import json

from spanbook.analysis.run import Run
from spanbook.ingest.dialects.translate import translate_records
from spanbook.model.records import MILLISECOND, Log, Span
from support.spans import LONG_AFTER, T0, TRACE, analyse, span


def sent(label, start, end, attributes, parent="root", **fields):
    """Objects and lists become JSON, as in most instrumentations."""
    made = span(label, "", start, end, parent, **fields)
    made.attributes = {
        name: json.dumps(value) if isinstance(value, dict | list) else value for name, value in attributes.items()
    }
    return made


def logged(event, at, scope, attributes, **fields):
    return Log(T0 + round(at * MILLISECOND), "INFO", event, dict(attributes), scope=scope, **fields)


def plain_root(end=1000):
    return sent("root", 0, end, {}, None)


def translated(*records):
    return list(translate_records(records))


def spans_of(*records):
    return [each for each in translated(*records) if isinstance(each, Span)]


def summary(*records, prices=None):
    return analyse(spans_of(*records), prices=prices)


def calls(*records):
    return Run(TRACE, spans_of(*records), (), LONG_AFTER).calls
