import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def run(*command, **options):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


@pytest.mark.slow
def test_the_demo_works_from_a_wheel_and_from_a_git_url(tmp_path, installer_environment):
    source = tmp_path / "source"
    shutil.copytree(PROJECT, source, ignore=shutil.ignore_patterns(".*", "__pycache__"))
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "source"]):
        run(*git, *arguments)
    run(sys.executable, "-m", "venv", "venv")
    pip = [tmp_path / "venv/bin/python", "-m", "pip"]
    run(*pip, "wheel", "--no-deps", source, env=installer_environment)

    for package in (next(tmp_path.glob("spanbook-*.whl")), f"git+file://{source}"):
        run(*pip, "install", package, env=installer_environment)
        assert "spinning" in run(tmp_path / "venv/bin/spanbook", "demo")
        assert list(tmp_path.glob("venv/lib/*/site-packages/spanbook/py.typed"))
        run(*pip, "uninstall", "--yes", "spanbook")
