"""The manual's way from a wrong answer to a proven fix, with Pydantic AI and the scripted model."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support.manual import blocks
from support.model_server import Turn

WRONG, RIGHT = "Refunds take 30 days.", "Refunds take 14 days."
ASK = "import asyncio, support; asyncio.run(support.answer('How long do refunds take?'))"


class Walk:
    def __init__(self, model):
        pytest.importorskip("pydantic_ai", reason="needs the `frameworks` extra")
        self.model = model
        # Each is a command, and what the page shows of its output.
        self.steps = [block.removeprefix("$ ").split("\n", 1) for block in blocks("docs/fixing.md", "console")]
        self.write_agent(is_fixed=False)
        model.script(Turn(text=WRONG))
        self.shell(f'spanbook run --record=content -- python -c "{ASK}"')

    def write_agent(self, *, is_fixed):
        [source] = blocks("docs/fixing.md", "python")
        Path("support.py").write_text(source.replace("customer.", f"customer. {RIGHT}") if is_fixed else source)

    def take_step(self, number, answer=None, code=0):
        """Run the page's command, and check that it prints what the page shows, where `...` stands for any lines."""
        command, shown = self.steps[number - 1]
        self.model.script(*[Turn(text=answer)] * (5 if answer else 0))
        printed = self.shell(command, code)
        assert code or re.fullmatch(".*".join(map(re.escape, shown.split("...\n"))), printed, re.DOTALL), printed
        return printed

    def shell(self, command, code=0):
        variables = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        done = subprocess.run(["bash", "-c", command], env=variables, capture_output=True, text=True, timeout=120)
        assert done.returncode == code, done
        return done.stdout
