"""Recognise, in later runs, requests from the callers that the first pass did not count as the application."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Self

from causeval.model.choices import SeenRole
from causeval.prompts.sent.agents import Agents
from causeval.prompts.sent.requests import SentCall, words_sent
from causeval.prompts.words import decoded_words
from causeval.providers.apis.base import ModelRequest


@dataclass(frozen=True)
class OtherCallers:
    own_words: Collection[frozenset[str]] = ()
    """For each such caller, the words that it always sent and the application never did."""

    @classmethod
    def among(cls, agents: Agents, role_of: Callable[[SentCall], SeenRole]) -> Self:
        calls = agents.of_call
        usual = {word for call in calls if role_of(call) == "application" for word in words_sent(call.request)}
        usual |= {word for call in calls for answer in call.answers for word in decoded_words(answer)}
        others = {agent for call, agent in calls.items() if role_of(call) != "application"}
        always_sent = (set.intersection(*(words_sent(call.request) for call in agent.calls)) for agent in others)
        return cls([frozenset(own) for words in always_sent if (own := words - usual)])

    def made(self, request: ModelRequest) -> bool:
        """Whether one of these callers made the request, which then holds three quarters of that caller's own words."""
        words = words_sent(request) if self.own_words else set()
        return any(4 * len(own & words) >= 3 * len(own) for own in self.own_words)
