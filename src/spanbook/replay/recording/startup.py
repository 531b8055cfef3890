"""Start recording the inputs of this process, and of its forks, until it exits."""

import atexit
import os

from spanbook.replay.recording.recorder import Recorder
from spanbook.replay.recording.run_files import RunFiles
from spanbook.sdk import activities
from spanbook.sdk.process import catch_faults


def start_recorder(from_start: bool) -> Recorder:
    recorder = Recorder(files := RunFiles(from_start))
    activities.follow_queues()

    @atexit.register
    @catch_faults
    def finish() -> None:
        recorder.finish()
        files.close()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=recorder.reset)
        os.register_at_fork(after_in_child=files.restart)
    return recorder
