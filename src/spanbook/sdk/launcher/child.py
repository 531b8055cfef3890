"""Run a command as if we were not there: the same streams, signals and exit status."""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from spanbook.errors import SpanbookError

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1", "SIGUSR2", "SIGBREAK")
_TICK_SECONDS = 0.2
# The exit code of a program on Windows that Ctrl-C has ended.
_CONTROL_C_EXIT = 0xC000013A


def run_child(command: Sequence[str], environment: Mapping[str, str], tick: Callable[[], None]) -> int:
    """Run a command, calling `tick` a few times a second. Returns its exit code, or minus the fatal signal."""
    # One that is ignored, as under nohup, must stay so for the child to inherit that.
    signals = [
        each for name in _NAMES if (each := getattr(signal, name, None)) and signal.getsignal(each) != signal.SIG_IGN
    ]
    received: list[int] = []
    handlers = {each: signal.signal(each, lambda number, frame: received.append(number)) for each in signals}
    try:
        try:
            line = _windows_command_line(command) if sys.platform == "win32" else command
            child = subprocess.Popen(line, env=environment, close_fds=False)
        except OSError as error:
            raise SpanbookError(f"cannot run {command[0]}: {error.strerror}") from None
        while child.poll() is None:
            # On Windows, signals come only from the console, which sends them to the child too.
            while received and sys.platform != "win32":
                child.send_signal(received.pop(0))
            _wait(child, signals, received)
            tick()
        return -signal.SIGINT if child.returncode == _CONTROL_C_EXIT else child.returncode
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)


def die_by(number: int) -> None:
    """End by the signal that killed the child: a shell stops its loop on Ctrl-C only if the command died of it."""
    if sys.platform == "win32":
        sys.exit(_CONTROL_C_EXIT - 2**32)  # Python takes it as a signed number
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(OSError):  # SIGKILL has no handler to reset
        signal.signal(number, signal.SIG_DFL)
    os.kill(os.getpid(), number)


def _windows_command_line(command: Sequence[str]) -> str:
    """Find the program as a shell would. Windows itself looks beside this Python first, and only for `.exe`."""
    program = shutil.which(command[0]) or command[0]
    words = [program, *command[1:]]
    if program.lower().endswith((".cmd", ".bat")):
        return " ".join(map(_quoted_for_cmd, words))
    return subprocess.list2cmdline(words)


def _quoted_for_cmd(word: str) -> str:
    """Quote a batch file's argument, since cmd.exe reads it and would act on `&` or `>`."""
    if re.fullmatch(r"[\w.:/\\-]+", word):
        return word
    escaped = re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""')
    return f'"{escaped}"'


def _wait(child: "subprocess.Popen[bytes]", signals: list[signal.Signals], received: list[int]) -> None:
    """Wait a tick, and leave in `received` what the child has not also had. A terminal signals us both."""
    if sys.platform == "linux":
        awaited = {*signals, signal.SIGCHLD}
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
        try:
            info = None if received or child.poll() is not None else signal.sigtimedwait(awaited, _TICK_SECONDS)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        # A hang-up from the kernel goes to the leader of the session alone.
        if info and info.si_signo != signal.SIGCHLD and (info.si_code <= 0 or info.si_signo == signal.SIGHUP):
            received.append(info.si_signo)
    else:
        with suppress(subprocess.TimeoutExpired):
            child.wait(_TICK_SECONDS)
        if os.isatty(0):
            received[:] = [each for each in received if each != signal.SIGINT]
