"""OpenTelemetry's consistent probability sampling, by which every process decides alike about a trace."""

import re
from hashlib import blake2b

_RANGE = 2**56
_TRACE_ID = re.compile(r"[0-9a-f]{32}")
_THRESHOLD = re.compile(r"(?:^|,)\s*ot=(?:[^,;]*;)*th:([0-9a-f]{1,14})\s*(?:[;,]|$)")


def is_sampled(run_id: str, share: float) -> bool:
    """Whether a run is among the `share` that are kept. An id that is not a trace id is hashed first."""
    digits = run_id[-14:] if _TRACE_ID.fullmatch(run_id) else blake2b(run_id.encode(), digest_size=7).hexdigest()
    return int(digits, 16) >= (1 - share) * _RANGE


def sample_weight(trace_state: str) -> float | None:
    """How many spans one stands for, if its `tracestate` says that the sender kept only a sample."""
    match = _THRESHOLD.search(trace_state)
    threshold = int(match[1].ljust(14, "0"), 16) if match else 0
    return _RANGE / (_RANGE - threshold) if threshold else None
