import os
from pathlib import Path

CORPUS = Path(os.environ.get("SPANBOOK_TEST_CORPUS") or Path(__file__).parents[3] / "shared" / "corpus")
