import subprocess
import sys
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def test_the_command_reference_is_current():
    made = subprocess.run([sys.executable, DOCS / "make_reference.py"], capture_output=True, check=True).stdout
    assert (DOCS / "reference.md").read_text("utf-8") == made.decode(), "run `make docs`"
