"""The signals that ask a run to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# A cancelled CI job sends SIGTERM, and a closed terminal sends SIGHUP. Windows has no SIGHUP.
_ENDING = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]


def treat_as_interrupts() -> None:
    """Make SIGTERM and SIGHUP clean up as Ctrl-C does. A signal that is ignored, as under nohup, stays ignored."""
    is_stopping = False

    def interrupt(*_: object) -> None:
        nonlocal is_stopping
        # A closing terminal often sends two signals, and the second must not cut the clean-up short.
        if not is_stopping:
            is_stopping = True
            raise KeyboardInterrupt

    for number in _ENDING:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)


@contextmanager
def on_first_stop_signal(function: Callable[[], None]) -> Iterator[None]:
    """A stop signal only calls the function, so that work can end cleanly. A second Ctrl-C acts as usual."""
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, *_ENDING)}
    handlers = {number: handler for number, handler in handlers.items() if callable(handler)}

    def handle(number: int, _: object) -> None:
        # A closing terminal often sends two hang-ups, and `timeout` sends SIGTERM to the process and to its group.
        if number == signal.SIGINT:
            signal.signal(number, handlers[signal.SIGINT])
        function()

    for number in handlers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


@contextmanager
def postponed() -> Iterator[None]:
    """Handle stop signals only after the block. A signal mask would do that too, but children inherit it."""
    is_main = threading.current_thread() is threading.main_thread()
    handled = [number for number in (signal.SIGINT, *_ENDING) if is_main and callable(signal.getsignal(number))]
    arrived: list[int] = []
    handlers = {number: signal.signal(number, lambda number, _: arrived.append(number)) for number in handled}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for number in arrived:
            signal.raise_signal(number)
