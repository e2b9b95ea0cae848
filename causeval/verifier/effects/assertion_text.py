"""Write a check as the line to add to a test, in that test's own language."""

import json
import re
from collections.abc import Iterator
from typing import Any

from causeval.model.evals import Eval, Expected
from causeval.verifier.effects.assertions_in_tests import javascript_subject, python_subject

_FLAGS = re.compile(r"\(\?([ims]+)\)")
_WORD_LIMIT = re.compile(r"\^\\s\*\(\?:\\S\+\\s\+\)\{(\d+)\}\\S")
_PHRASE_IN_ANY_CASE = re.compile(r"\(\?i\)([\w ,'@:/-]+)")


def assertion_for(expected: Expected, tool: str | None, case: Eval | None) -> str | None:
    """The assertion in the tool's syntax, or None if it has no plain form there. Other tools get causeval's syntax."""
    source = str(case.vars.get("source", "")) if case else ""
    if tool == "pytest":
        lines = list(_in_python(expected, python_subject(source), source))
    elif tool in ("vitest", "jest"):
        lines = list(_in_javascript(expected, javascript_subject(source)))
    elif tool == "promptfoo":
        lines = [f"- {json.dumps(entry, ensure_ascii=False)}" for entry in promptfoo_assertions(expected)]
    elif tool == "skills":
        lines = [json.dumps(entry, ensure_ascii=False) for entry in skill_assertions(expected)]
    else:
        checks = expected.model_dump(mode="json", exclude_defaults=True)
        lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in checks.items()]
    return "\n".join(lines) or None


def promptfoo_assertions(expected: Expected) -> list[dict[str, Any]]:
    """The checks as promptfoo assertions. Braces are escaped, since promptfoo reads every value as a template."""
    found: list[dict[str, Any]] = [{"type": "is-json"}] if expected.json_ else []
    for prefix, texts in (("", expected.must_contain), ("not-", expected.must_not_contain)):
        found += [{"type": f"{prefix}contains", "value": untemplated(text)} for text in texts]
    for sign, patterns in (("", expected.must_match), ("!", expected.must_not_match)):
        found += [{"type": "javascript", "value": f"{sign}{_regexp(pattern)}.test(output)"} for pattern in patterns]
    for sign, calls in (("", expected.must_call), ("!", expected.must_not_call)):
        for call in calls:
            needles = (_string(str(value)) for value in (call.name, *call.args.values()))
            test = f"[{', '.join(needles)}].every((part) => JSON.stringify(output).includes(part))"
            found.append({"type": "javascript", "value": sign + test})
    return found + (
        [{"type": "llm-rubric", "value": untemplated(expected.behavior or "")}] if expected.is_judged else []
    )


def untemplated(text: str) -> str:
    """Quote text that promptfoo would otherwise fill in as a template, or load as a file or a package."""
    is_special = re.search(r"\{[{%#]", text) or text.startswith(("file://", "package:"))
    return f"{{{{ {json.dumps(text, ensure_ascii=False)} }}}}" if is_special else text


def skill_assertions(expected: Expected) -> list[Any]:
    found: list[Any] = [expected.behavior] if expected.is_judged else []
    for kind, key, values, words in (
        ("contains", "value", expected.must_contain, "contains"),
        ("not_contains", "value", expected.must_not_contain, "does not contain"),
        ("regex", "pattern", expected.must_match, "matches the regular expression"),
        ("not_regex", "pattern", expected.must_not_match, "does not match the regular expression"),
    ):
        found += [{"text": f"The answer {words}: {value}", "type": kind, key: value} for value in values]
    found += ["The answer is valid JSON and nothing else"] * expected.json_
    found += [f"It calls the tool {call.name}" for call in expected.must_call]
    return found + [f"It does not call the tool {call.name}" for call in expected.must_not_call]


def _in_python(expected: Expected, answer: str, source: str) -> Iterator[str]:
    def using(module: str) -> str:
        # A second import inside the test would hide the first from the lines above it.
        return "" if re.search(rf"\b{module}\.", source) else f"import {module}; "

    for operator, texts in (("in", expected.must_contain), ("not in", expected.must_not_contain)):
        yield from (f"assert {_python_string(text)} {operator} {answer}" for text in texts)
    for negation, patterns in (("", expected.must_match), ("not ", expected.must_not_match)):
        for pattern in patterns:
            if negation and (limit := _WORD_LIMIT.fullmatch(pattern)):
                yield f"assert len({answer}.split()) <= {limit[1]}"
            elif phrase := _PHRASE_IN_ANY_CASE.fullmatch(pattern):
                yield f"assert {_python_string(phrase[1].lower())} {negation}in {answer}.lower()"
            else:
                yield f"{using('re')}assert {negation}re.search({_python_string(pattern)}, {answer})"
    if expected.json_:
        yield f"{using('json')}json.loads({answer})"


def _python_string(text: str) -> str:
    if not text.isprintable() or '"' in text or text.endswith("\\"):
        return repr(text)
    return f'r"{text}"' if "\\" in text else f'"{text}"'


def _in_javascript(expected: Expected, answer: str) -> Iterator[str]:
    for negation, texts in (("", expected.must_contain), (".not", expected.must_not_contain)):
        yield from (f"expect({answer}){negation}.toContain({_string(text)});" for text in texts)
    for negation, patterns in (("", expected.must_match), (".not", expected.must_not_match)):
        yield from (f"expect({answer}){negation}.toMatch({_regexp(pattern)});" for pattern in patterns)
    if expected.json_:
        yield f"JSON.parse({answer});"


def _regexp(pattern: str) -> str:
    flags = found[1] if (found := _FLAGS.match(pattern)) else ""
    body = _FLAGS.sub("", pattern, count=1).replace(r"\A", "^").replace(r"\Z", "$")
    body, wide = re.subn(r"\\U000(\w{5})", r"\\u{\1}", body)
    return f"new RegExp({_string(body)}, {json.dumps(flags + 'u' * bool(wide))})"


def _string(text: str) -> str:
    return re.sub(r"\{(?=[{%#])", r"\\u007b", json.dumps(text, ensure_ascii=False))
