"""Holds calls until a test lets them go."""

import threading


class Gate:
    """Opens once and stays open, so a call that arrives just after its fault was cleared is not stranded."""

    def __init__(self) -> None:
        self.waiting = 0
        self._lock = threading.Lock()
        self._opened = threading.Event()
        self._drop = False

    def wait(self) -> bool:
        """Returns whether the call may go on."""
        with self._lock:
            self.waiting += 1
        self._opened.wait()
        with self._lock:
            self.waiting -= 1
        return not self._drop

    def open(self, drop: bool) -> None:
        self._drop = drop
        self._opened.set()
