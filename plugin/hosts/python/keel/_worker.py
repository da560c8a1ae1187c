import os
import threading
from collections.abc import Callable

from keel._errors import Error

_FORKED = "the request was running when this process was forked, and its thread did not come along: make a new one"


class Guard:
    """Refuses a second user of a request, whose native side is not safe for threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder = os.getpid()

    def __enter__(self) -> None:
        if not self._lock.acquire(blocking=False):
            if self._holder != os.getpid():
                raise Error(_FORKED)
            raise Error("the request is busy: call wait() first, and give each thread a request of its own")
        self._holder = os.getpid()

    def __exit__(self, *_: object) -> None:
        self._lock.release()


class Background:
    """Runs jobs on Python's own threads, so that a callback needs no foreign thread, and exit waits for the jobs."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._running: set[threading.Thread] = set()
        self._error: BaseException | None = None
        self._process = os.getpid()

    def refuse_lost_jobs(self) -> None:
        """A forked process has none of its parent's threads, so a wait for one would never end."""
        if self._process == os.getpid():
            return
        if self._running:
            raise Error(_FORKED)
        # A thread that was just leaving may hold the old lock.
        self._changed, self._process = threading.Condition(), os.getpid()

    def has_others(self) -> bool:
        """Whether a job runs, other than the one that asks."""
        return bool(self._running - {threading.current_thread()})

    def start(self, job: Callable[[], None]) -> None:
        self.refuse_lost_jobs()
        thread = threading.Thread(target=self._run, args=(job,), name="keel-request")
        with self._changed:
            thread.start()
            self._running.add(thread)

    def _run(self, job: Callable[[], None]) -> None:
        try:
            job()
        except BaseException as error:
            self._error = self._error or error
        with self._changed:
            self._running.remove(threading.current_thread())
            self._changed.notify_all()

    def wait(self, seconds: float | None = None) -> bool:
        """Raises the first error since the last wait. A job that calls this does not wait for itself."""
        self.refuse_lost_jobs()
        with self._changed:
            if not self._changed.wait_for(lambda: not self.has_others(), seconds):
                return False
            error, self._error = self._error, None
        if error:
            raise error
        return True
