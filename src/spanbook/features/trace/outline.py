"""Chooses the rows of a waterfall to send: those around one place, with its branches folded and its filters applied."""

from functools import cached_property
from itertools import chain

from msgspec import Struct

from spanbook.features.trace.show import FAILED
from spanbook.features.trace.timeline import remarks_on
from spanbook.features.trace.waterfall import Layout, Repeats

# Several screens, so that scrolling seldom waits.
WINDOW_ROWS = 300

# A row is a span, by its position in the waterfall, or stands for repeats.
Entry = int | Repeats


class View(Struct, frozen=True):
    """What a reader has done to the waterfall."""

    # The ids of the spans that were closed, and of the repeats that were opened.
    toggled: tuple[str, ...] = ()
    text: str = ""
    only_failed: bool = False
    only_critical: bool = False

    @property
    def is_filtered(self) -> bool:
        return bool(self.text or self.only_failed or self.only_critical)


class Window(Struct):
    view: View
    entries: list[Entry]
    # Among all the rows that the view shows: the place of the first entry, and their number.
    first: int
    total: int
    # The chosen row, and its place if the view shows it.
    chosen: str
    chosen_place: int | None


class Outline:
    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._ids = layout.ids
        self._repeats_at = {each.first: each for each in layout.repeats}

    def id_of(self, entry: Entry) -> str:
        return self._ids[entry] if isinstance(entry, int) else f"repeats of {self._ids[entry.first]}"

    def window(self, view: View, chosen: str, around: int | None = None) -> Window:
        """Give the rows around a place or, without one, around the chosen row."""
        shown = self._matching(view) if view.is_filtered else self._unfolded(set(view.toggled))
        place = next((place for place, entry in enumerate(shown) if self.id_of(entry) == chosen), None)
        middle = (place or 0) if around is None else around
        first = max(0, min(middle - WINDOW_ROWS // 2, len(shown) - WINDOW_ROWS))
        return Window(view, shown[first : first + WINDOW_ROWS], first, len(shown), chosen, place)

    def revealing(self, view: View, span: str) -> View:
        """Open whatever hides a span, and clear the filters if they leave it out."""
        if (position := self._layout.position_of(span)) is None:
            return view
        if view.is_filtered and position in self._matching(view):
            return view
        ancestors, outer = set(), self._layout.parents[position]
        while outer is not None:
            ancestors.add(self._ids[outer])
            outer = self._layout.parents[outer]
        repeats = [self.id_of(each) for each in self._layout.repeats if each.first <= position < each.end]
        return View(tuple(each for each in dict.fromkeys((*view.toggled, *repeats)) if each not in ancestors))

    def next_failure(self, after: str) -> str | None:
        """Find the first failed span below a row, going on from the top."""
        repeats = next((each for each in self._layout.repeats if self.id_of(each) == after), None)
        start = repeats.first if repeats else (self._layout.position_of(after) or 0) + 1
        below_first = chain(range(start, len(self._ids)), range(start))
        return next((self._ids[each] for each in below_first if self._layout.statuses[each] in FAILED), None)

    def _unfolded(self, toggled: set[str]) -> list[Entry]:
        shown: list[Entry] = []
        position = 0
        while position < len(self._ids):
            if repeats := self._repeats_at.get(position):
                shown.append(repeats)
                if self.id_of(repeats) not in toggled:
                    position = repeats.end
                    continue
            shown.append(position)
            position = self._layout.end_of(position) if self._ids[position] in toggled else position + 1
        return shown

    def _matching(self, view: View) -> list[Entry]:
        text, inspection = view.text.lower(), self._layout.inspection
        return [
            position
            for position, number in enumerate(inspection.numbers)
            if (self._layout.statuses[position] in FAILED or not view.only_failed)
            and (number in inspection.critical or not view.only_critical)
            and (not text or text in self._texts[position])
        ]

    @cached_property
    def _texts(self) -> list[str]:
        """What a search looks through: each span's id, and all that its row says."""
        inspection = self._layout.inspection
        return [
            " ".join([node.span, node.name, *(text for text, _ in remarks_on(node, inspection.problems))]).lower()
            for node in map(inspection.node, inspection.numbers)
        ]
