"""Download a run or a diagnosis as one HTML file."""

from spanbook.features.digest.operations import Digest
from spanbook.features.export.html import diagnosis_file, run_file
from spanbook.features.releases.operations import Diagnose
from spanbook.features.shared.page import Download, PageRequest, PageRoute
from spanbook.settings import Settings
from spanbook.storage.snapshot import Snapshot


def _run(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Download:
    return run_file(snapshot, request.required("run"), settings, request.zone)


def _diagnosis(snapshot: Snapshot, request: PageRequest, settings: Settings) -> Download:
    return diagnosis_file(request.parse(Diagnose).answer(snapshot, settings), request.zone)


PAGES = [PageRoute("/export/run", _run, Digest), PageRoute("/export/diagnosis", _diagnosis, Diagnose)]
