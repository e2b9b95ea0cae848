"""SVG badges. They hold no text of the user's."""

from causeval.model.report import Report
from causeval.reports.coverage import percent
from causeval.reports.overview import qualifiers

_GREEN, _AMBER, _RED, _GREY = "#1a7f37", "#9a6700", "#c93c37", "#6a737d"
_PADDING = 7


def causal_badge(verified: Report | None) -> str:
    """The badge for causal coverage, from `verified`, the last full verification."""
    if verified is None or verified.summary.causal_coverage is None:
        return _svg("causeval", "not verified", _GREY)
    return _badge(verified, "Causal", verified.summary.causal_coverage)


def trace_badge(report: Report) -> str:
    return _badge(report, "Trace", report.summary.trace_coverage)


def _badge(report: Report, name: str, share: float) -> str:
    label = f"{name.lower()} coverage"
    if not report.summary.total_rules:
        return _svg(label, "no rules", _GREY)
    if words := qualifiers(report):
        return _svg(label, f"{percent(share)} ({', '.join(words)})", _GREY)
    floor = report.run.thresholds.get(f"minimum{name}Coverage", 0)
    return _svg(label, percent(share), _RED if share < floor else _AMBER if share < 0.8 else _GREEN)


def _width(text: str) -> int:
    """The text's rough width in Verdana at 11 pixels. The SVG's textLength makes any other font fit."""
    return round(sum(4 if letter in " ,()filrt" else 11 if letter in "%m" else 6.8 for letter in text))


def _svg(label: str, message: str, colour: str) -> str:
    left, right = _width(label) + 2 * _PADDING, _width(message) + 2 * _PADDING
    return f"""\
<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img" aria-label="{label}: {message}">
  <title>{label}: {message}</title>
  <rect width="{left + right}" height="20" rx="3" fill="{colour}"/>
  <path d="M{left} 0H3a3 3 0 0 0-3 3v14a3 3 0 0 0 3 3H{left}z" fill="#3d444d"/>
  <g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11">
    <text x="{_PADDING}" y="14" textLength="{_width(label)}">{label}</text>
    <text x="{left + _PADDING}" y="14" textLength="{_width(message)}">{message}</text>
  </g>
</svg>
"""
