"""One run, worked out once for its page or its file."""

from collections.abc import Callable
from typing import Any

from spanbook.features.digest.digest import Digest
from spanbook.features.trace.context_chart import contents_chart, context_chart
from spanbook.features.trace.outline import Outline
from spanbook.features.trace.show import Inspection
from spanbook.features.trace.timeline import Timeline, trunks_of
from spanbook.features.trace.waterfall import Layout
from spanbook.model.records import NOTE_SCORE


class Drawing:
    def __init__(self, inspection: Inspection) -> None:
        self.inspection = inspection
        self.layout = Layout(inspection)
        self.outline = Outline(self.layout)
        self._trunks = trunks_of(self.layout)

    def timeline(self, zoom: str = "") -> Timeline:
        return Timeline(self.layout, self._trunks, zoom)


def run_values(
    summary: Digest, drawing: Drawing | None, span_url: Callable[[str], str], zoom: str = ""
) -> dict[str, Any]:
    """Gather what the page and the file of a run share."""
    values: dict[str, Any] = {"digest": summary, "span_url": span_url, "note_score": NOTE_SCORE, "transcript": None}
    if drawing is None:
        return values | {"timeline": None, "context": None, "contents": None, "names": {}}
    run = drawing.inspection.run
    values["context"], values["stride"] = context_chart(drawing.layout, span_url)
    pointed = (span for finding in summary.findings for span in finding.spans if span in run.tree.index)
    values["names"] = {span: run.tree.spans[run.tree.index[span]].name for span in pointed}
    return values | {"timeline": drawing.timeline(zoom), "contents": contents_chart(run, span_url)}
