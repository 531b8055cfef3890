"""`spanbook.open()` in a real Jupyter kernel."""

import pytest


@pytest.mark.slow
def test_it_works_in_a_kernel_without_ipywidgets():
    pytest.importorskip("ipykernel")
    from jupyter_client.manager import run_kernel

    cell = """
import sys
sys.modules["ipywidgets"] = None
import spanbook
spanbook.init("notebook")
with spanbook.run("r"):
    pass
book = spanbook.open()
assert book.digest().stop_reason == "done"
assert book.sql("SELECT count(*) AS spans FROM spans")["spans"] == [1]
assert len(book.tables.runs()) == 1
"""
    with run_kernel() as kernel:
        reply = kernel.execute_interactive(cell, timeout=120)["content"]
    assert reply["status"] == "ok", reply.get("evalue")
