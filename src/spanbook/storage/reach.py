"""Find what must be forgotten with some runs: the work that they caused, and what their programs did around them."""

from collections import defaultdict
from collections.abc import Collection

import msgspec
from msgspec import Struct

from spanbook.model import activities
from spanbook.model.activities import OF_RUN, OUTSIDE_RUN, PROGRAM_DIGITS, around_run, kind_of, program_of
from spanbook.model.records import MINUTE, Link
from spanbook.storage.snapshot import Snapshot, one_of
from spanbook.storage.tombstones import is_late_work

# Work that nothing ties to a run is not taken for its preparation if it was longer before it than this.
_LEAD_NS = 10 * MINUTE
_USER = """coalesce("user", attributes ->> '$."user.email"', attributes ->> '$."enduser.id"')"""
_OF_RUN, OUTSIDE, _SHARED, _BACKGROUND = (
    f"""(attributes ->> '$."{name}"')""" for name in (OF_RUN, OUTSIDE_RUN, activities.SHARED, activities.BACKGROUND)
)


class Reach(Struct):
    # The traces and activities that are these runs' own, and go whole.
    traces: set[str]
    activities: set[str] = set()
    programs: set[str] = set()
    # The activities of those programs that are other runs' own, and stay.
    of_others: set[str] = set()
    # Among `activities`: the requests that started what may be a worker for everyone, which must go on being recorded.
    still_working: set[str] = set()
    # The traces of those programs that are outside any run, and of which nothing says whom they were for.
    unowned: set[str] = set()
    # Whether those programs show no work for anyone else.
    is_alone: bool = False
    # Work that ended before this was not for these runs.
    since_ns: int = 0
    # Traces that stay, though they may be these runs' too.
    unsure: set[str] = set()


def find_reach(snapshot: Snapshot, run_ids: set[str], kind: str) -> Reach:
    """Find the traces and activities that go with these runs. `kind` is what is forgotten: run, session or user."""
    reach, subjects = Reach(set(run_ids)), _Subjects(snapshot, run_ids, kind)
    links = _links_to(snapshot)
    programs, shared = _Programs(snapshot), _SharedRuns(snapshot)
    fresh = set(run_ids)
    while fresh:
        caused = {run: is_late for each in fresh for run, is_late in links.get(each, ())}
        # A run that only links to another, or shares its request, is not that run. It may be its user's, though.
        sure = {run for run, is_late in caused.items() if is_late}
        likely = caused.keys() - sure
        programs.load(fresh)
        commands = programs.known | _with_recordings(snapshot, set(map(program_of, fresh)))
        for run in fresh:
            for activity in programs.began_in(run):
                own = {each for each in around_run(run, activity) if each != activity or _is_request(each)}
                reach.activities |= own
                reach.programs.add(program_of(activity))
                sure.update(*(programs.outside[each] for each in own))
                likely.update(programs.runs[activity] if _is_request(activity) else ())
            if subjects.is_named(run):
                reach.programs.update(map(program_of, programs.outside_of(run)))
            if program_of(run) in commands:  # the id of a command's run begins with its program's
                reach.programs.add(program_of(run))
        candidates = subjects.not_others((sure | likely) - reach.traces)
        fresh = (candidates & sure if kind == "run" else candidates) - shared.workers
        reach.traces |= fresh
        reach.unsure |= candidates
    [(first_ns,)] = snapshot.rows(f"SELECT min(start_ns) FROM traces WHERE {one_of('run', reach.traces)}")
    reach.since_ns = (first_ns or 0) - _LEAD_NS
    _add_unowned(snapshot, reach, programs, subjects)
    # What is left of a program that worked for nobody else is the run of its command.
    for_anyone = set(shared.requests).union(*programs.outside.values())
    reach.is_alone = not reach.of_others and reach.unowned.isdisjoint(for_anyone)
    reach.still_working = {shared.requests[run] for run in shared.workers - reach.traces} & reach.activities
    if kind != "run":
        _add_shared(snapshot, reach, shared)
    reach.unsure -= reach.traces
    return reach


def at_work_since(snapshot: Snapshot, candidates: set[str], since_ns: int) -> set[str]:
    recent = f"kind != 'run' AND start_ns >= {since_ns} AND {one_of('run', candidates)}"
    return {run for (run,) in snapshot.rows(f"SELECT DISTINCT run FROM spans WHERE {recent}")} if candidates else set()


def _add_unowned(snapshot: Snapshot, reach: Reach, programs: "_Programs", subjects: "_Subjects") -> None:
    ours: set[str] = set()
    for activity, runs in programs.runs.items():
        for run in runs:
            (ours if run in reach.traces else reach.of_others).update(around_run(run, activity))
    reach.of_others -= ours
    for activity, traces in programs.outside.items():
        if program_of(activity) in reach.programs and activity not in reach.of_others:
            reach.unowned |= traces
    if reach.programs:
        commands = snapshot.rows(f"SELECT run FROM traces WHERE {of_programs('run', reach.programs)}")
        reach.unowned.update(run for (run,) in commands)
    reach.unowned = subjects.not_others(reach.unowned - reach.traces)
    reach.unsure |= at_work_since(snapshot, reach.unowned, reach.since_ns)


def _add_shared(snapshot: Snapshot, reach: Reach, shared: "_SharedRuns") -> None:
    """Name the runs of work for any user: the recent ones of the subject's programs, and any other with content."""
    nearby = {run for run, request in shared.requests.items() if program_of(request or run) in reach.programs}
    paths = {snapshot.content.content_path(run): run for run in shared.requests.keys() - nearby}
    reach.unsure |= at_work_since(snapshot, nearby, reach.since_ns)
    reach.unsure.update(paths[path] for path in snapshot.content.existing(paths))


def activities_of_runs(snapshot: Snapshot, program: str, run_id: str) -> tuple[set[str], set[str]]:
    """Return the activities around one run of a program, and those around its other runs."""
    ours: set[str] = set()
    theirs: set[str] = set()
    for run, began, _ in _marked(snapshot, of_programs(_OF_RUN, [program])):
        (ours if run == run_id else theirs).update(around_run(run, began))
    return ours, theirs


def of_programs(expression: str, programs: Collection[str]) -> str:
    return f"coalesce({one_of(f'left({expression}, {PROGRAM_DIGITS})', programs)}, false)"


def _with_recordings(snapshot: Snapshot, programs: set[str]) -> set[str]:
    lists = {snapshot.content.outside_path(program): program for program in programs}
    return {lists[path] for path in snapshot.content.existing(lists)}


def _is_request(activity: str) -> bool:
    return kind_of(activity) == activities.REQUEST


class _SharedRuns:
    """The runs whose work may be for any user: a server's own, and what requests left going that names nobody."""

    def __init__(self, snapshot: Snapshot) -> None:
        rows = snapshot.rows(f"SELECT run, {OUTSIDE}, name, {_BACKGROUND} FROM traces WHERE {_SHARED} IS NOT NULL")
        # By run, the request that started it, if any did.
        self.requests: dict[str, str] = {run: request or "" for run, request, _, _ in rows}
        by_route = defaultdict(set)
        for run, request, route, process in rows:
            if request:
                by_route[program_of(request), process, route].add(run)
        # A process starts a worker once. Where several requests to a route left work, each left a job of its own.
        self.workers: set[str] = set()
        for runs in by_route.values():
            if len({self.requests[run] for run in runs}) == 1:
                self.workers |= runs


class _Subjects:
    """Tells a trace that names another user or session than the forgotten runs do."""

    def __init__(self, snapshot: Snapshot, run_ids: set[str], kind: str) -> None:
        self._snapshot = snapshot
        self._kind = kind
        rows = self._names(run_ids)
        self._users = {None, *(user for _, user, _ in rows)}
        self._sessions = {None, *(session for _, _, session in rows)}
        self._named = {run for run, user, session in rows if user or session or kind != "run"}

    def is_named(self, run: str) -> bool:
        return run in self._named

    def not_others(self, run_ids: set[str]) -> set[str]:
        return {
            run
            for run, user, session in self._names(run_ids)
            if user in self._users and (self._kind == "user" or session in self._sessions)
        }

    def _names(self, run_ids: set[str]) -> list[tuple[str, ...]]:
        query = f'SELECT run, {_USER}, "session" FROM traces WHERE {one_of("run", run_ids)}'
        return self._snapshot.rows(query) if run_ids else []


class _Programs:
    """The activities of every trace in the programs that some runs ran in."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.known: set[str] = set()
        # By activity: the runs that began in it, and its traces outside any run.
        self.runs: dict[str, set[str]] = defaultdict(set)
        self.outside: dict[str, set[str]] = defaultdict(set)
        self._by_run: dict[str, set[tuple[str | None, str | None]]] = defaultdict(set)

    def load(self, run_ids: set[str]) -> None:
        own = _marked(self._snapshot, one_of("run", run_ids))
        programs = {program_of(began or outside) for _, began, outside in own}
        # The run of a command has no activity, but its id begins as theirs do.
        programs |= set(map(program_of, run_ids - {run for run, _, _ in own}))
        if programs := programs - self.known:
            for run, began, outside in _marked(
                self._snapshot, of_programs(f"coalesce({_OF_RUN}, {OUTSIDE})", programs)
            ):
                (self.runs[began] if began else self.outside[outside]).add(run)
                self._by_run[run].add((began, outside))
                self.known.add(program_of(began or outside))

    def began_in(self, run: str) -> list[str]:
        return [began for began, _ in self._by_run.get(run, ()) if began]

    def outside_of(self, run: str) -> list[str]:
        return [outside for _, outside in self._by_run.get(run, ()) if outside]


def _marked(snapshot: Snapshot, condition: str) -> list[tuple[str, ...]]:
    """List traces, each with the activity in which it began as a run, or in which it ran outside any run."""
    chosen, marked = f"SELECT run, {_OF_RUN}, {OUTSIDE}", f"coalesce({_OF_RUN}, {OUTSIDE}) IS NOT NULL"
    # A run across services has a first span in each, and one whose spans are deleted has only its labels.
    return snapshot.rows(
        f"""{chosen} FROM traces WHERE {marked} AND {condition}
        UNION {chosen} FROM spans WHERE (remote_parent OR parent_id IS NULL) AND {marked} AND {condition}"""
    )


def _links_to(snapshot: Snapshot) -> dict[str, list[tuple[str, bool]]]:
    found: dict[str, list[tuple[str, bool]]] = defaultdict(list)
    linking = "SELECT run, kind, scope, links FROM spans WHERE parent_id IS NULL AND contains(links, 'trace_id')"
    for run, kind, scope, links in snapshot.rows(linking):
        for link in msgspec.json.decode(links, type=list[Link]):
            found[link.trace_id].append((run, is_late_work(kind, scope)))
    return found
