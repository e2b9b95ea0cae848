"""The fixed sets of values for options and results. This module has no heavy imports, because --help needs it."""

from typing import Literal

ProviderType = Literal["openai", "anthropic", "ollama", "compatible", "local", "fixture"]
Method = Literal["pooled", "adaptive", "fixed"]
Mutation = Literal["removal", "boundary", "inversion"]
FailOn = Literal["threshold", "never"]
Severity = Literal["low", "medium", "high", "critical"]
RuleType = Literal[
    "requirement",
    "prohibition",
    "conditional",
    "boundary",
    "escalation",
    "tool_policy",
    "privacy",
    "security",
    "output_constraint",
    "fallback",
    "other",
]
LinkSource = Literal["declared", "model", "lexical", "measured", "stale"]
Classification = Literal["causally-covered", "pseudo-covered", "uncovered", "flaky", "indeterminate", "not-run"]
Diagnosis = Literal["weak-eval", "redundant", "model-prior", "unknown"]
Effect = Literal["changes-answers", "already-broken", "obeyed-anyway", "not-exercised", "harmful", "unknown"]
Status = Literal["pass", "fail", "no-evidence"]

SEVERITY_RANK: dict[Severity, int] = {"critical": 0, "high": 1, "medium": 2, "low": 3}

TextRole = Literal["application", "grader", "simulator", "document"]
"""Whose text a suite sent. Only the application's texts have rules."""
SeenRole = TextRole | Literal["unclear"]
