"""`verify --shard`: divide the rules among several runs."""

import re
from collections.abc import Sequence
from typing import NamedTuple, Self

from causeval.errors import UsageError
from causeval.files import digest
from causeval.model.config import Config
from causeval.model.report import Shard
from causeval.model.rules import Rule


class Share(NamedTuple):
    number: int
    of: int

    @classmethod
    def parse(cls, text: str) -> Self:
        found = re.fullmatch(r"\s*(\d{1,4})\s*/\s*(\d{1,4})\s*", text)
        if not (found and 1 <= int(found[1]) <= int(found[2])):
            raise UsageError(f'--shard takes K/N with K from 1 to N, as in 2/4, not "{text}".')
        return cls(int(found[1]), int(found[2]))

    def take(self, selected: Sequence[Rule]) -> list[Rule]:
        """This shard's rules.

        Only their keys decide, since an analysis model may label a rule differently in each job.
        """
        own = set(sorted(rule.stable_key for rule in selected)[self.number - 1 :: self.of])
        return [rule for rule in selected if rule.stable_key in own]

    def describe(self, config: Config, selected: Sequence[Rule], runner_identity: str, has_baseline: bool) -> Shard:
        inputs = {
            "model or runner": runner_identity,
            "configuration": config.model_dump(include={"causal", "thresholds", "overrides"}),
            "choice of rules": sorted(rule.stable_key for rule in selected),
            "use of --baseline": has_baseline,
        }
        return Shard(
            number=self.number,
            of=self.of,
            inputs={name: digest(value)[:16] for name, value in inputs.items()},
            against_baseline=has_baseline,
        )
