"""Case files, as editors and spreadsheets save them."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanbook.features.datasets.case_files import columns_for_json, read_case_file, write_csv, write_jsonl
from spanbook.model.cases import Case

CLEAN = [Case("a", "Où est, ma commande?", "Line 1\nLine 2"), Case("7", {"order": 7})]
LINES = [
    '{"id": "a", "input": "Où est, ma commande?", "expected": "Line 1\\nLine 2"}',
    '{"id": 7, "input": {"order": 7}}',
]
ROWS = 'a,"Où est, ma commande?","Line 1\nLine 2"\n7,"{""order"": 7}",\n'
SAVED = {
    "plain.jsonl": "\n".join(LINES),
    "notepad.jsonl": "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    "list.json": "[\n" + ",\n".join(LINES) + "\n]",
    "formatted.jsonl": "\n".join(line.replace('{"id"', '{\n  "id"') for line in LINES),
    "plain.csv": f"id,input,expected\n{ROWS}",
    "excel.CSV": f"\ufeffID, Input ,Expected Output,,\n{ROWS},,,,\n".replace("\n", "\r\n"),
    "titled.csv": f"My cases,,\n,,\nid,input,expected\n{ROWS}",
    "europe.csv": 'sep=;\nid;input;expected\na;Où est, ma commande?;"Line 1\nLine 2"\n7;"{""order"": 7}"\n',
    "tabs.tsv": 'id\tinput\texpected\na\tOù est, ma commande?\t"Line 1\nLine 2"\n7\t{"order": 7}\t\n',
}
WRONG = [
    ("a.jsonl", b'{"input": "a"}\n{"input": "b",}', "line 2 is not JSON"),
    ("a.jsonl", b'{"question": "a"}', "line 1: its `input` is missing or empty; it has question"),
    ("a.jsonl", b'{"id": 1, "input": "a"}\n{"id": "1", "input": "b"}', "line 2: an earlier case has the id '1'"),
    ("a.jsonl", b"\n", "there are no cases"),
    ("a.jsonl", '{"input": "a"}'.encode("utf-16"), "not UTF-8"),
    ("a.json", b'[\n{"input": "a"},\n]', "line 3 is not JSON"),
    pytest.param("a.json", b"[" * 100_000, "nested too deeply", id="deep"),
    pytest.param("a.json", b'[{"input": %b}]' % (b"9" * 5000), "thousands of digits", id="long number"),
    ("a.json", b'[{"input": NaN}]', "case 1: its `input` is missing or empty"),
    ("a.csv", "input\nOù".encode("cp1252"), "not UTF-8"),
    ("a.csv", b"question,answer\na,b", "no column is named `input`"),
    ("a.csv", b"input,expected\nHello, you,Hi", "line 2 has a cell under no heading"),
    ("a.csv", b'input,expected\n"Hello,Hi\nBye,Bye', "unclosed quote"),
    ("a.csv", b"input,expected.json\nHello,Hi", "takes JSON"),
]


@pytest.mark.parametrize("name", SAVED)
def test_each_way_of_saving_gives_the_same_cases(name):
    Path(name).write_bytes(SAVED[name].encode())
    assert list(read_case_file(name)) == CLEAN


@pytest.mark.parametrize(("name", "content", "cause"), WRONG)
def test_a_wrong_file_is_refused_whole_with_its_cause(cli, name, content, cause):
    Path(name).write_bytes(content)
    assert cause in cli.error("dataset", "import", "new", name)
    assert cli.json("dataset", "list") == {"datasets": []}


def test_other_columns_are_metadata():
    Path("a.csv").write_text("input,Topic\nHello,greetings\n")
    assert [case.metadata for case in read_case_file("a.csv")] == [{"Topic": "greetings"}]


texts = st.text("a1 ,;'\"=-{}[]\n\r\t\x1bé", max_size=6)
values = st.recursive(
    texts | st.integers() | st.booleans(), lambda inner: st.lists(inner) | st.dictionaries(texts, inner), max_leaves=3
)
cases = st.builds(
    Case, texts.map(str.strip).filter(bool), values, st.none() | values, st.dictionaries(texts, values, max_size=1)
)


@pytest.mark.slow
@given(st.lists(cases, min_size=1, max_size=3, unique_by=lambda case: case.id))
def test_what_is_exported_reads_back_the_same_and_holds_no_formula(given_cases):
    with open("a.jsonl", "wb") as lines, open("a.csv", "wb") as sheet:
        write_jsonl(given_cases, lines)
        write_csv(given_cases, columns_for_json(given_cases), sheet)
    assert list(read_case_file("a.jsonl")) == list(read_case_file("a.csv")) == given_cases
    cells = [cell for row in csv.reader(io.StringIO(Path("a.csv").read_text())) for cell in row]
    assert not any(piece.lstrip().startswith(("=", "-")) for cell in cells for piece in cell.split(";"))
