"""Take captured OTLP requests apart, and send their records again in another order."""

from spanbook.model.records import Log, Span
from spanbook.otlp.encode import as_json, logs_request, traces_request
from spanbook.otlp.from_json import decode_json_request
from spanbook.otlp.from_protobuf import decode_protobuf


def records_in(folder):
    """The spans and logs of every request under a folder, as they were sent."""
    files = sorted(file for signal in ("traces", "logs") for file in folder.rglob(f"{signal}-*"))
    decoded = (
        decode_protobuf(file.read_bytes()) if file.suffix == ".pb" else decode_json_request(file.read_text())
        for file in files
    )
    return [record for request in decoded for record in request.records]


def write_records(path, records):
    spans, logs = ([each for each in records if isinstance(each, kind)] for kind in (Span, Log))
    requests = [encode(given) for encode, given in ((traces_request, spans), (logs_request, logs)) if given]
    path.write_bytes(b"".join(as_json(request) + b"\n" for request in requests))
    return path


def split(records, random, folder, batches):
    shuffled = random.sample(records, len(records))
    count = min(batches, len(shuffled))
    return [write_records(folder / f"batch-{number}.json", shuffled[number::count]) for number in range(count)]
