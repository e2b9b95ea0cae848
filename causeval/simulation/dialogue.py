"""One run of an eval: ask the model, answer its calls, and speak the user's next turn."""

from collections.abc import Callable
from typing import Any

from causeval.checks.conduct import Conduct, ToolEvent, call_line, cut_off
from causeval.errors import Fault
from causeval.model.base import Notice
from causeval.model.evals import Eval
from causeval.providers.base import Reply, Request, ToolCall
from causeval.providers.history import ChatHistory
from causeval.simulation.toolbox import Toolbox, text_for_model


class SimulatedDialogue:
    def __init__(self, case: Eval, ask: Callable[[Request], Reply]) -> None:
        self._case = case
        self._ask = ask
        self._toolbox = Toolbox(case.simulation.tool_overrides if case.simulation else {})
        self._lines: list[str] = []
        self._replies: list[list[Reply]] = []
        """The model's replies to each turn of the script that was reached."""
        self._unfinished: Fault | None = None
        self.events: list[ToolEvent] = []

    def play(self, opening: list[dict[str, Any]]) -> None:
        history = ChatHistory(opening)
        for turn in self._case.script:
            if turn:
                history.add_text("user", turn.input)
                self._lines.append(f"[user] {turn.input}")
            self._replies.append([])
            self._unfinished = self._ask_until_answered(history)
            if self._unfinished:
                return

    @property
    def transcript(self) -> str:
        """All that followed the opening, for the judge and the report."""
        return "\n".join(self._lines)

    @property
    def spoken(self) -> list[dict[str, Any]]:
        """The dialogue as chat messages without tool calls, with one assistant message for each user turn."""
        messages = []
        for turn, replies in zip(self._case.script, self._replies, strict=False):
            messages += [{"role": "user", "content": turn.input}] if turn else []
            messages.append({"role": "assistant", "content": Conduct(replies).prose})
        return messages

    @property
    def notices(self) -> tuple[Notice, ...]:
        notices = []
        for name in dict.fromkeys(call.name for call in self._toolbox.unmatched):
            message = (
                f'Eval "{self._case.id}": no override answers a call to {name}, so the model was told of an error. '
                "Add a pattern or a default under simulation.tool_overrides."
            )
            notices.append(Notice(code="tool-call-unmatched", message=message))
        if self._unfinished and self._unfinished.code == "simulation-cap":
            message = (
                f'Eval "{self._case.id}": a run was ended at max_iterations ({self._case.most_replies}). '
                "Raise simulation.max_iterations."
            )
            notices.append(Notice(code="simulation-cap", message=message))
        return tuple(notices)

    def conduct(self, turn: int | None = None) -> Conduct:
        """What the model did in the whole run, or in answer to one of the eval's `turns`."""
        points = len(self._case.script)
        start = 0 if turn is None else points - len(self._case.turns) + turn
        end = points if turn is None else start + 1
        earlier = [call.function for message in self._case.messages for call in message.tool_calls]
        return Conduct(
            [reply for replies in self._replies[start:end] for reply in replies],
            self._unfinished if end >= len(self._replies) else None,
            could_reply_again=bool(self._case.tools) or end > len(self._replies),
            earlier_calls=[
                *(ToolCall(name=function.name, arguments=function.arguments) for function in earlier),
                *(call for replies in self._replies[:start] for reply in replies for call in reply.tool_calls),
            ],
        )

    def _ask_until_answered(self, history: ChatHistory) -> Fault | None:
        """Go on until the model has answered the user, or say why it never did."""
        limit = self._case.most_replies
        while sum(map(len, self._replies)) < limit:
            reply = self._ask(history.request(self._case.tools or None))
            if not reply.text.strip():
                reply = reply.model_copy(update={"text": ""})
            self._replies[-1].append(reply)
            self._lines += filter(None, (reply.text, *map(call_line, reply.tool_calls)))
            if reply.truncated:
                return cut_off()
            if not (reply.text or reply.tool_calls):
                return Fault("empty-reply", "the reply was empty")
            if not (reply.tool_calls and self._case.tools):
                history.add_text("assistant", reply.text)
                return None
            self._answer_calls(reply, history)
        self._lines.append(f"[stopped] max_iterations ({limit})")
        message = f"the run was ended at max_iterations ({limit}), and more turns could change the result. Raise it."
        return Fault("simulation-cap", message)

    def _answer_calls(self, reply: Reply, history: ChatHistory) -> None:
        for call_id, call in history.add_calls(reply).items():
            event = self._toolbox.answer(call)
            self.events.append(event)
            history.add_result(call_id, text_for_model(event), event.is_error)
            self._lines.append(f"[tool {'error' if event.is_error else 'result'}] {event.result}")
