"""An activity is one line of a program's work, such as a web request. It ties work outside a run to the runs near it.

Its id is 32 hex digits: 16 for the program, one for its kind, and 15 of its own.
"""

from _blake2 import blake2b  # hashlib would load OpenSSL

# The attributes that hold an activity's id: on a run, and on a trace or log that is in no run.
OF_RUN = "spanbook.activity"
OUTSIDE_RUN = "spanbook.outside_run"
# True on a run whose work may be for any of a server's users.
SHARED = "spanbook.shared"
# On the run of the work that a request left going: the id of the process.
BACKGROUND = "spanbook.background"

PROGRAM_DIGITS = 16
# A request to a web server; a thread's or task's work between the end of one run and its next; and any other.
REQUEST, AFTER_RUN, OTHER = "a", "b", "c"


def program_of(activity: str) -> str:
    return activity[:PROGRAM_DIGITS]


def kind_of(activity: str) -> str:
    return activity[PROGRAM_DIGITS : PROGRAM_DIGITS + 1]


def after_run(program: str, run: str) -> str:
    """The id of the activity that follows a run. It is derived from the run's id, and does not reveal it."""
    return program + AFTER_RUN + blake2b(run.encode(), digest_size=8, person=b"after").hexdigest()[1:]


def around_run(run: str, activity: str) -> set[str]:
    """The activities whose work may be for a run that began in this one."""
    return {activity, after_run(program_of(activity), run)}
