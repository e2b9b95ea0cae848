"""On stderr: status lines, the verdicts as they come, and a progress bar with the time that is left."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from causeval.model.choices import SEVERITY_RANK
from causeval.model.report import CausalResult
from causeval.model.rules import Rule
from causeval.redact import excerpt
from causeval.reports.estimate import duration
from causeval.reports.screen import Screen, harmless
from causeval.reports.wording import wording_so_far

# A log gets a line now and then, in place of a bar.
_SECONDS_BETWEEN_LINES = 15
_VERDICTS_ON_SCREEN = 12
# In a log, this many verdicts are printed as they come. Later ones wait for the next line of progress, so that the
# output of a short run still fits one screen.
_FIRST_VERDICTS_IN_A_LOG = 5
# The time left blends the forecast with the measured pace. The forecast weighs as much as this share of the runs, so
# that the first few runs do not make the time jump.
_WEIGHT_OF_THE_FORECAST = 0.15


class Display(logging.Handler):
    """Shows progress when called with the number of finished runs and the total. A terminal erases it at the end."""

    def __init__(self) -> None:
        super().__init__()
        self._screen = Screen(stderr=True)
        self.live = Live(console=self._screen.console, transient=True, auto_refresh=False)
        self.expected_seconds: float | None = None
        self._started: float | None = None
        self._last_shown = time.monotonic()
        self._planned = 0
        self._verdicts: list[tuple[int, Text]] = []
        self._logged = 0

    def emit(self, record: logging.LogRecord) -> None:
        self._screen.line((record.getMessage(), "dim"))

    def __call__(self, done: int, planned: int) -> None:
        """Update the bar. The first `planned` is kept so that the bar never goes back, and is hidden once exceeded."""
        now, is_terminal = time.monotonic(), self._screen.console.is_terminal
        self._started, self._planned = self._started or now, self._planned or planned
        if now - self._last_shown < (0.1 if is_terminal else _SECONDS_BETWEEN_LINES):
            return
        self._last_shown = now
        words = f"{done:,} of about {self._planned:,}" if done <= self._planned else f"{done:,}"
        if left := seconds_left(done, self._planned, now - self._started, self.expected_seconds):
            words += f", about {duration(left)} left"
        if is_terminal:
            self.live.start()
            self.live.update(self._verdicts_and_bar(done, words), refresh=True)
        else:
            self._log_new_verdicts()
            self._screen.line(f"Running evals: {words}")

    def show_verdict(self, rule: Rule, result: CausalResult) -> None:
        wording, quote = wording_so_far(result), excerpt(rule.quote, 80)
        line = (
            (f"{wording.symbols.terminal} {wording.words:<17} ", wording.colour),
            (harmless(f"{rule.id} {quote}"), ""),
        )
        self._verdicts.append((SEVERITY_RANK[rule.severity], Text.assemble(*line, no_wrap=True)))
        if not self._screen.console.is_terminal and len(self._verdicts) <= _FIRST_VERDICTS_IN_A_LOG:
            self._log_new_verdicts()

    def _log_new_verdicts(self) -> None:
        for _, line in self._verdicts[self._logged :]:
            self._screen.line(line.plain)
        self._logged = len(self._verdicts)

    def _verdicts_and_bar(self, done: int, words: str) -> RenderableType:
        riskiest = [line for _, line in sorted(self._verdicts, key=lambda ranked: ranked[0])][:_VERDICTS_ON_SCREEN]
        more = len(self._verdicts) - len(riskiest)
        bar = Table.grid(padding=(0, 1))
        bar.add_row("Running evals", ProgressBar(self._planned, min(done, 0.97 * self._planned), width=24), words)
        return Group(*riskiest, *[Text(f"  and {more:,} more", "dim")] * bool(more), bar)


def seconds_left(done: int, planned: int, elapsed: float, expected_seconds: float | None) -> float | None:
    """The estimated time left. None if all planned runs are done, or if too few are and there is no forecast."""
    if done >= planned or (expected_seconds is None and done < _WEIGHT_OF_THE_FORECAST * planned / 2):
        return None
    weight = 0 if expected_seconds is None else _WEIGHT_OF_THE_FORECAST
    return (planned - done) * (elapsed + weight * (expected_seconds or 0)) / (done + weight * planned)


@contextmanager
def showing_progress(quiet: bool) -> Iterator[Display | None]:
    if quiet:
        yield None
        return
    display, log = Display(), logging.getLogger("causeval")
    log.setLevel(logging.INFO)
    log.addHandler(display)
    try:
        yield display
    finally:
        log.removeHandler(display)
        display.live.stop()
