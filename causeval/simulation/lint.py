"""Find what is wrong with an eval's tools and turns, before anything is spent."""

from collections import Counter
from collections.abc import Iterator
from difflib import get_close_matches

from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.project.evals import Suite


def check_tools(suite: Suite, case: Eval) -> list[Notice]:
    offered = _offered_tools(suite, case)
    _check_earlier_calls(suite, case)
    checked = dict.fromkeys(_checked_tools(case))
    if checked and not offered:
        raise suite.error(case.id, "checks tool calls but offers the model none. Add tools.", "expected")
    if case.simulation and case.simulation.tool_overrides and not offered:
        raise suite.error(case.id, "simulates tools but offers the model none. Add tools.", "simulation")
    if case.most_replies < len(case.script):
        message = f"needs {len(case.script)} replies for its turns. Raise max_iterations."
        raise suite.error(case.id, message, "simulation", "max_iterations")
    return [_not_offered(case, name, offered) for name in checked if name not in offered]


def _offered_tools(suite: Suite, case: Eval) -> list[str]:
    functions = [tool.get("function") for tool in case.tools]
    names = [
        function["name"]
        for function in functions
        if isinstance(function, dict) and isinstance(function.get("name"), str)
    ]
    if len(names) < len(functions):
        message = "needs its tools, or the config's, as {type: function, function: {name, ...}}."
        raise suite.error(case.id, message, "tools")
    for name, count in Counter(names).items():
        if count > 1:
            raise suite.error(case.id, f"offers the tool {name} twice. Keep one.", "tools")
    return names


def _check_earlier_calls(suite: Suite, case: Eval) -> None:
    """Providers reject a call without its result, and a result without its call."""
    unanswered: list[str] = []
    for index, message in enumerate(case.messages):
        if message.tool_call_id in unanswered:
            unanswered.remove(message.tool_call_id)
        elif message.tool_call_id:
            problem = f"has a result for {message.tool_call_id}, which no message just before it calls."
            raise suite.error(case.id, problem, "messages", index)
        elif unanswered:
            break
        unanswered += [call.id for call in message.tool_calls]
    if unanswered:
        raise suite.error(case.id, f"has no result for the call {unanswered[0]}. Add a tool message.", "messages")


def _checked_tools(case: Eval) -> Iterator[str]:
    for checks in case.checks:
        for pattern in checks.must_call + checks.must_not_call:
            yield from (match.name for match in (pattern, pattern.after, pattern.before) if match)


def _not_offered(case: Eval, name: str, offered: list[str]) -> Notice:
    hint = "".join(f" Did you mean {nearest}?" for nearest in get_close_matches(name, offered, n=1))
    message = f'Eval "{case.id}" checks calls to {name}, which is not among its tools.{hint}'
    return Notice(code="tool-not-offered", message=message)
