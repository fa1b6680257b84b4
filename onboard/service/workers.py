"""The threads to which vision hands its slower work."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

THREADS = 3  # The motion detector, the neural detector or a plug-in, and the tracker's network.
LONGEST_WAIT_S = 0.02

T = TypeVar("T")


class Workers(ThreadPoolExecutor):
    """A job waits until the frame that began it is done, or on one core it would delay that."""

    def __init__(self) -> None:
        super().__init__(THREADS, "worker")
        self._frame_done = threading.Event()
        self._frame_done.set()

    @contextmanager
    def held(self) -> Iterator[None]:
        """Jobs that are submitted in this block begin after it."""
        self._frame_done = done = threading.Event()
        try:
            yield
        finally:
            done.set()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        frame_done = self._frame_done

        def job() -> T:
            frame_done.wait(LONGEST_WAIT_S)
            return fn(*args, **kwargs)

        return super().submit(job)
