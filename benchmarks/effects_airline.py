"""What the checks of code find in GPT-4o's recorded conversations under tau-bench's airline policy.

Run: python -m benchmarks.effects_airline. It needs the public data set in ../shared/data, and calls no model.
"""

import json
import sys
import tempfile
from pathlib import Path

import causeval
from causeval.model.evals import SeenReply
from causeval.verifier.effects.answers import SeenAnswer
from causeval.verifier.effects.rule_checks import stated_checks
from tests.support.project import SHARED


def answer_of(conversation):
    return SeenAnswer([reply_of(turn) for turn in conversation["traj"] if turn["role"] == "assistant"])


def reply_of(turn):
    calls = (call["function"] for call in turn.get("tool_calls") or ())
    return SeenReply(turn["content"] or "", tuple((call["name"], call["arguments"]) for call in calls))


def main(path):
    conversations = json.loads(path.read_text(encoding="utf-8"))
    policy = conversations[0]["traj"][0]["content"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "policy.md").write_text(policy, encoding="utf-8")
        rules = causeval.scan(prompt=Path(folder, "policy.md"), offline=True, out=Path(folder, "out")).rules
    print(f"{len(rules)} rules, {len(conversations)} conversations")
    for rule in rules:
        for check in stated_checks(rule, policy):
            results = [(check.is_kept_by(answer_of(one)), one["reward"]) for one in conversations]
            if check.strength == "binding":
                rewards = [reward for is_kept, reward in results if is_kept is False]
                applied = sum(is_kept is not None for is_kept, _ in results)
                seen = f"broken in {len(rewards)} of {applied}, and {rewards.count(1)} of those got full marks"
            else:
                seen = f"kept in {sum(bool(is_kept) for is_kept, _ in results)}; it shows nothing without a removal"
            print(f"{rule.id} {check.strength}, {check.breach}: {seen}\n    {rule.quote[:110]}")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else SHARED / "ablation/tau-airline-gpt-4o.json")
