"""The fuzzer's harnesses, on seeded choices."""

import re
from pathlib import Path
from random import Random

import pytest
from support.effort import IN_CI

from fuzz.edits import Choices
from fuzz.targets import TARGETS

TRIES = 120 if IN_CI else 15


@pytest.mark.mostly_slow
@pytest.mark.parametrize("name", TARGETS)
def test_no_edit_to_a_sound_input_is_a_fault(name, tmp_path):
    for seed in range(TRIES):
        (folder := tmp_path / str(seed)).mkdir()
        TARGETS[name](Choices(Random(seed).randbytes(256)), folder)


def test_make_fuzz_runs_every_harness():
    makefile = (Path(__file__).parents[2] / "Makefile").read_text().replace("\\\n", "")
    assert re.search(r"FUZZ \?=(.*)", makefile)[1].split() == list(TARGETS)
