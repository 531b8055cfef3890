class SpanbookError(Exception):
    """Bad input or usage. The message is one line that names the cause and, where there is one, the mend."""


class NotFound(SpanbookError):
    """The run, span or other thing that was named is not in the store."""


class Unavailable(SpanbookError):
    """The store cannot answer for now. The same request may succeed later."""


def safe_cause(error: Exception) -> str:
    """For a warning. The text of any exception but the system's may quote data that has not passed the gate."""
    return str(error) if isinstance(error, OSError) else type(error).__name__
