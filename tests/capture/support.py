import socket
import time
from dataclasses import replace

DEADLINE_S = 90


def wait_for(condition, what=""):
    deadline_s = time.monotonic() + DEADLINE_S
    while not (value := condition()):
        assert time.monotonic() < deadline_s, f"timed out: {what() if callable(what) else what}"
        time.sleep(0.02)
    return value


def take(capture, count=1):
    """Copies of the next frames, leaving out the one that is already there."""
    with capture.newest(-1, 0) as frame:
        index = frame.index if frame else -1
    frames = []
    while len(frames) < count:
        with capture.newest(index, DEADLINE_S) as frame:
            assert frame, capture.problem
            frames.append(replace(frame, image=frame.image.copy()))
            index = frame.index
    return frames


def wait_for_problem(capture, words):
    return wait_for(
        lambda: words in (problem := capture.problem or "") and problem, lambda: capture.problem
    )


def free_port(kind=socket.SOCK_STREAM):
    with socket.socket(type=kind) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
