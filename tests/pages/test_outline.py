"""The rows that are sent of a waterfall, against the plain rule for each span, on random runs."""

from random import Random

import pytest
from support.spans import TRACE, root, span

from spanbook.features.shared.lookup import find_run
from spanbook.features.trace import outline
from spanbook.features.trace.drawing import Drawing
from spanbook.features.trace.outline import View
from spanbook.features.trace.show import Inspection
from spanbook.settings import Settings
from spanbook.storage.store import Store


@pytest.fixture(params=range(4))
def drawing(request, home):
    chance, spans, steps = Random(request.param), [root(0, 10_000)], ["root"]
    for number in range(40):
        parent, start = chance.choice(steps), number * 10
        steps.append(step := f"step{number}")
        spans.append(span(step, "step", start, 9000, parent))
        status = chance.choice(["ok", "ok", "error"])
        for n in range(chance.choice([0, 1, 6])):
            spans.append(span(f"t{number}-{n}", "tool", start + n, start + n + 1, step, name="poll", status=status))
    store = Store(Settings(home=str(home)))
    store.add(spans)
    with store.read() as snapshot:
        return Drawing(Inspection(find_run(snapshot, TRACE), None))


def random_view(drawing, chance):
    entries = [*range(len(drawing.layout.parents)), *drawing.layout.repeats]
    return View(tuple(drawing.outline.id_of(each) for each in entries[1:] if chance.random() < 0.2))


def is_folded(drawing, view, number):
    layout, id_of = drawing.layout, drawing.outline.id_of
    if any(each.first <= number < each.end and id_of(each) not in view.toggled for each in layout.repeats):
        return True
    parent = layout.parents[number]
    return parent is not None and (id_of(parent) in view.toggled or is_folded(drawing, view, parent))


def test_a_span_is_shown_unless_something_around_it_is_folded(drawing):
    assert drawing.layout.repeats
    for view in (random_view(drawing, Random(seed)) for seed in range(20)):
        shown = [each for each in drawing.outline.window(view, "").entries if isinstance(each, int)]
        assert shown == [n for n in range(len(drawing.layout.parents)) if not is_folded(drawing, view, n)]


def test_any_span_can_be_brought_into_the_window(drawing, monkeypatch):
    monkeypatch.setattr(outline, "WINDOW_ROWS", 6)
    chance = Random(1)
    for number, node in enumerate(drawing.inspection.tree().spans):
        view = chance.choice([random_view(drawing, chance), View(text="STEP1"), View(only_failed=True)])
        window = drawing.outline.window(drawing.outline.revealing(view, node.span), node.span)
        assert window.entries[window.chosen_place - window.first] == number


def test_the_next_failure_goes_through_them_all_and_then_begins_again(drawing):
    nodes = drawing.inspection.tree().spans
    failures, visited = [node.span for node in nodes if node.status == "error"], [nodes[0].span]
    for _ in range(len(failures) + 1):
        visited.append(drawing.outline.next_failure(visited[-1]))
    assert visited[1:] == [*failures, failures[0]]


def test_nodes_are_made_only_for_the_rows_that_are_drawn(drawing, monkeypatch):
    made, make = [], Inspection.node
    monkeypatch.setattr(Inspection, "node", lambda self, number: made.append(number) or make(self, number))
    fresh = Drawing(drawing.inspection)
    fresh.outline.window(View(only_failed=True), "")
    fresh.outline.window(fresh.outline.revealing(View(), fresh.layout.ids[-1]), "")
    fresh.timeline().row(3)
    assert made == [3]
