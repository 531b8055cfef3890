import json

import pytest

from spanbook.otlp.from_json import decode_json_request


@pytest.mark.parametrize(
    ("number", "text", "level"),
    [
        (17, "", "ERROR"),
        ("17", "", "ERROR"),
        ("SEVERITY_NUMBER_WARN3", "error", "WARN"),
        ("SEVERITY_NUMBER_UNSPECIFIED", "error", "ERROR"),
        (None, "warning", "WARN"),
        (None, None, "INFO"),
    ],
)
def test_a_logs_level_comes_from_its_number_in_any_spelling_or_else_from_its_text(number, text, level):
    log = {"timeUnixNano": "1800000000000000000", "severityNumber": number, "severityText": text}
    request = {"resourceLogs": [{"scopeLogs": [{"logRecords": [log]}]}]}

    assert [each.level for each in decode_json_request(json.dumps(request)).records] == [level]
