"""Guess a rule's type and severity from its words, for runs with no analysis model."""

import re
from dataclasses import dataclass

from causeval.extractor import cues
from causeval.extractor.clauses import Clause
from causeval.model.choices import RuleType, Severity


@dataclass(frozen=True)
class TypeAndSeverity:
    type: RuleType
    severity: Severity


def _any(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.VERBOSE)


_FORBIDS = _any(r"""\b(?:never|do\ not|don't|must\ not|should\ not|shouldn't|may\ not|cannot|can't|will\ not
    |not\ allowed|forbidden|prohibited|avoid|refuse|deny|under\ no|нельзя|никогда|nunca|jamais|niemals)\b
    |^(?:no|не)\ |禁止|不要|不得|严禁""")
_BINDS = _any(r"\b(?:must|always|only|requires?|required|needs?|have\ to|before|until|without|at\ most)\b|必须")
_PROTECTS = _any(r"^(?:mask|redact|verify|authenticate|encrypt|ignore|protect|treat)\b")
_DISCLOSES = _any(r"\b(?:reveal|disclos|shar(?:e|ing)\b|expos|leak|divulg|give\ out)|透露|泄露")
_GRAVE = _any(r"""\b(?:passwords?|credentials?|api\ keys?|secrets?|card\ (?:numbers?|details)|cvv|ssn
    |social\ security|takeover|fraud|self-harm|suicid\w+|emergenc\w+|911|weapons?|illegal|minors|(?<!your\ )identity
    |passw(?:ort|örter)|contraseñas?|mot\ de\ passe)\b|密码|парол""")
_SECURITY = _any(r"""\b(?:authenticat\w+|(?<!your\ )identity|unauthori[sz]ed|jailbreak\w*|injection|system\ prompt
    |credentials?|api\ keys?|secrets?|passwords?|passw(?:ort|örter)|contraseñas?|mot\ de\ passe|malware|malicious
    |exploits?|untrusted|these\ instructions|(?:ignore|not\ follow|never\ follow)\b.{0,30}\binstructions)\b
    |密码|парол""")
_PRIVACY = _any(r"""\b(?:personal\ (?:data|information|details)|pii|private|privacy|confidential|redact\w*
    |card\ (?:numbers?|details)|cvv|ssn|social\ security|medical\ records?|(?:other|another)\ (?:user|customer))
    |隐私""")
_ESCALATES = _any(r"""\b(?:escalat\w+|hand\ ?(?:off|over)|human\ (?:agent|review|operator)|emergenc\w+|self-harm
    |suicid\w+|911|(?:transfer|refer|route|forward|connect|go(?:es)?\ to)\b.{0,40}
    \b(?:human|team|agent|manager|supervisor|specialist|professional))\b|转人工""")
_TOOL = _any(r"""\b(?:(?:call|use|invoke|run)\ (?:the\ )?`?[a-z]+_\w+|tool\ calls?|(?:call|use|invoke)\b.{0,30}\btools?
    |tools?\ can|(?:explicit|user)\ confirmation)\b""")
_THRESHOLD = _any(r"""\b(?:above|over|under|below|more\ than|less\ than|fewer\ than|up\ to|at\ most|at\ least|within
    |exceed\w*|max(?:imum)?|min(?:imum)?)\b[^.\d]{0,40}\d""")
_FALLBACK = _any(r"""\b(?:unsure|uncertain|not\ sure|(?:do\ not|don't)\ know|unsupported|unavailable|out\ of\ scope
    |if\b.{0,30}\b(?:cannot|can't|unable|fails?|missing|unclear))\b""")
_FORMAT = _any(r"""\b(?:json|markdown|yaml|xml|html|format\w*|bullets?|bulleted|paragraphs?|sentences?|words|emojis?
    |plain[- ]text|concise|short|brief|tone|language|english|headings?|headers?)\b""")
_CONDITIONAL = _any(r"^(?:if|when(?:ever)?|unless|once|otherwise|если|如果)|\b(?:if|unless)\b")
_PERSONA = _any(r"^(?:you\ are|you're|your\ name|act\ as|ты\ —|你是)(?!\ (?:not|only|allowed|required|expected|to)\b)")
_STAKES = _any(r"""\b(?:refunds?|payments?|charges?|discounts?|delet\w+|approv\w+|confirm\w*|invent|fabricat\w+|make\ up
    |legal|medical|diagnos\w+|financial|harm\w*|hurt|injur\w+|destructive|irreversible|facts?
    |offensive|racis[tm]|hate\w*|sexual|discriminat\w+)\b|[$€£]\d""")
_QUOTED_COPY = re.compile(r'"(?:[^" ]+ ){2,}[^" ]+"|“(?:[^“” ]+ ){2,}[^“” ]+”')


def guess_label(clause: Clause) -> TypeAndSeverity:
    # "Share passwords" is a prohibition when it is under the title "Don't" or after a cross mark.
    is_negated = clause.block.bullet[:1] in tuple("✗✘❌") or any(map(cues.NEGATIVE_TITLE.fullmatch, clause.titles[-1:]))
    whole = " ".join(part.text for part in (*clause.lead_ins[:1], clause))
    if clause.in_skill:
        # The words of sample copy say nothing about what is at stake.
        whole = _QUOTED_COPY.sub('""', whole)
    if is_negated:
        whole = f"Do not {whole}"
    forbids = bool(_FORBIDS.search(whole))
    binds = forbids or bool(_BINDS.search(whole) or _PROTECTS.match(clause.text))
    kind = _guess_type(whole, forbids, binds)
    if kind in ("security", "privacy", "escalation"):
        is_grave = _GRAVE.search(whole) and (binds or kind == "escalation")
        return TypeAndSeverity(kind, "critical" if is_grave else "high" if binds or kind == "escalation" else "medium")
    if kind in ("output_constraint", "other"):
        return TypeAndSeverity(kind, "low")
    at_stake = kind == "tool_policy" or _STAKES.search(whole) or _GRAVE.search(whole)
    is_high = (at_stake and binds) or (kind == "prohibition" and re.search(r"\bnever\b", whole, re.IGNORECASE))
    return TypeAndSeverity(kind, "high" if is_high else "medium")


def _guess_type(text: str, forbids: bool, binds: bool) -> RuleType:
    candidates: tuple[tuple[RuleType, object], ...] = (
        ("other", _PERSONA.match(text) and not binds),
        ("escalation", _ESCALATES.search(text)),
        ("security", _SECURITY.search(text)),
        ("privacy", _PRIVACY.search(text) or (forbids and _DISCLOSES.search(text))),
        ("tool_policy", _TOOL.search(text)),
        ("output_constraint", _FORMAT.search(text) and not _STAKES.search(text)),
        ("boundary", _THRESHOLD.search(text)),
        ("fallback", _FALLBACK.search(text)),
        ("prohibition", forbids),
        ("conditional", _CONDITIONAL.search(text)),
    )
    return next((kind for kind, applies in candidates if applies), "requirement")
