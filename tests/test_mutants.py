import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_each_detector_check_and_scrub_rule_has_a_test_that_fails_without_it():
    script = Path(__file__).with_name("mutants.py")
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=600)
    assert (finished.returncode, "\n0 of " in finished.stdout) == (0, True), finished.stdout + finished.stderr
