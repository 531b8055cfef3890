"""Where the pages are. The server reads this at its start, so it loads nothing."""

PAGE_PATHS = (
    "/",
    "/runs",
    "/runs/{run:path}",
    "/beside",
    "/span",
    "/diff",
    "/sessions",
    "/usage",
    "/compare",
    "/diagnose",
    "/export/run",
    "/export/diagnosis",
)
VERDICT_PATH = "/verdict"
STATIC_PREFIX = "/static/"
