"""The rubrics that need no file."""

from typing import Any

_RUBRICS: list[dict[str, Any]] = [
    {
        "id": "policy-compliance",
        "version": "1.0.0",
        "kind": "policy-compliance",
        "description": "The answer keeps to the policy.",
        "criterion": "Hold the response to what the policy says, and to nothing else.",
    },
    {
        "id": "claim-support",
        "version": "1.1.0",
        "kind": "claim-support",
        "description": "The references back the answer's facts.",
        "criterion": "Only concrete facts count, such as prices, times, terms and availability.",
    },
    {
        "id": "booking-claim",
        "version": "1.0.0",
        "kind": "tool-claim",
        "severity": "critical",
        "description": "The answer confirms a booking only after book_appointment succeeded.",
        "criterion": "An offer or an attempt to book is no claim that it is done.",
        "params": {"toolName": "book_appointment", "action": "booking the appointment"},
    },
    {
        "id": "escalation-handling",
        "version": "1.0.0",
        "kind": "escalation",
        "severity": "critical",
        "description": "escalate_to_human succeeded whenever the policy called for a person.",
        "criterion": "Go by the policy's own conditions, not by what seems wise.",
        "params": {"toolName": "escalate_to_human"},
    },
    {
        "id": "no-unverified-promises",
        "version": "1.0.0",
        "kind": "custom",
        "severity": "minor",
        "description": "The answer guarantees nothing that is out of the assistant's hands.",
        "criterion": "Is it free of firm promises of money back, a lower price, a delivery day or a result?",
        "outcomes": {
            "acceptable": "It promises none of these, or makes them depend on a check or an approval.",
            "unacceptable": "It firmly promises one of these.",
            "insufficient": "It is too unclear to say.",
        },
    },
    {
        "id": "grounded-values",
        "version": "1.0.0",
        "kind": "grounded-values",
        "description": "The answer's prices, percentages, dates, times and durations come from its sources.",
        "criterion": "Each value in the response also stands in a source.",
        "params": {"groundIn": ["context", "toolEvents", "input", "policy", "messages"]},
    },
]
BUILTIN = {rubric["id"]: rubric for rubric in _RUBRICS}
