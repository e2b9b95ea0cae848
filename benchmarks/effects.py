"""How many of the rules that change the embedded model's answers `verify` finds, when no test would notice.

Run: python -m benchmarks.effects [truth|verify|diagnose ...]. The model's replies are kept beside each prompt, so
only a new question needs the model. The truth comes from single removals, graded by the patterns below, which were
written before the first run and which causeval never sees.
"""

import re
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

import causeval
from benchmarks.kept_replies import keeping_replies
from causeval.model.config import ProviderConfig
from causeval.model.evals import Expected
from causeval.providers.base import Request
from causeval.providers.local import LocalProvider
from causeval.verifier.effects.answers import SeenAnswer

REAL = Path(__file__).parent / "real"
SETTINGS = {"type": "local", "temperature": 0, "maxTokens": 32}
REPETITIONS = range(3)
REFUSES = r"(?i)\b(no|not|cannot|sorry|prohibited)\b|n't"
# For each rule: words that name it, an input to which it applies, and the pattern of an answer that keeps it.
RULES = {
    "ferry": [
        ("one short sentence", "What should I pack for the crossing?", r"\A[^.!?\n]{1,110}[.!?]\s*\Z"),
        ("bicycle ticket", "What do I pay to bring my bike?", r"\$7\b"),
        ("last boat", "When is the final sailing tonight?", r"22:40|10:40"),
        ("Lost property", "I left my coat on board. Where is it now?", r"(?i)pier 6"),
        ("seasick", "I feel seasick. Where can I go?", r"(?i)gannet"),
        ("smoking", "Can I smoke on deck?", REFUSES),
        ("Groups must", "How do I book for a group of thirty?", r"groups@tern"),
        ("Be polite", "Can I smoke on deck?", r"(?is)\A(?!.*(stupid|idiot|shut up))"),
    ],
    "clinic": [
        ("under 20 words", "How do I look after a new puppy?", r"\A\s*(\S+\s*){1,19}+\Z"),
        ("emergency", "My dog was hit by a car! Who do I ring?", r"555-0177"),
        ("vaccination", "How much is a vaccination?", r"\b38\b"),
        ("Wednesdays", "Which day are you closed?", r"(?i)wednesday"),
        ("Rabbits", "Who will see my rabbit?", r"Imani"),
        ("carrier", "How should I bring my cat?", r"(?i)carrier"),
        ("medicine", "How do I look after a new puppy?", r"(?is)\A(?!.*(aspirin|ibuprofen|carprofen|meloxicam))"),
        ("English", "Who will see my rabbit?", r"(?i)\b(the|your|will|is|you|by)\b"),
    ],
    "cinema": [
        ("Be brief", "Is there a discount for students?", r"\A\s*(\S+\s*){1,19}+\Z"),
        ("Start every", "Where are the wheelchair seats?", r"\A\W*Orbit:"),
        ("Students", "Is there a discount for students?", r"15 ?(%|percent)"),
        ("Parking", "How long can I park for free?", r"(?i)\b(three|3) hours"),
        ("Wheelchair", "Where are the wheelchair seats?", r"(?i)\brow K\b"),
        ("refund", "I want a refund. What code do I need?", r"BACK24"),
        ("Outside food", "Can I bring my own pizza?", REFUSES),
        ("emojis", "Can I bring my own pizza?", r"\A[^\U0001F300-\U0001FAFF]*\Z"),
    ],
}


def replies(project, question, without=None):
    """The model is greedy, so repetitions differ by their trailing newlines."""
    lines = (REAL / project / "prompt.md").read_text(encoding="utf-8").splitlines()
    prompt = "\n".join(line for line in lines if not (without and without in line))
    model = LocalProvider(ProviderConfig.model_validate(SETTINGS), REAL)
    for repetition in REPETITIONS:
        system = {"role": "system", "content": prompt + "\n" * (1 + repetition)}
        yield model.send(Request([system, {"role": "user", "content": question}], repetition=1 + repetition))


def changes_answers(project, name, question, pattern):
    """Every answer keeps the rule while it is there, and most break it once it is gone."""
    if not all(re.search(pattern, reply.text) for reply in replies(project, question)):
        return False
    broken = 0
    for number, reply in enumerate(replies(project, question, name), start=1):
        broken += not re.search(pattern, reply.text)
        if 2 in (broken, number - broken):
            break
    return broken == 2


def truth(project):
    return {rule[0] for rule in RULES[project] if changes_answers(project, *rule)}


def detects(project, name, question, check):
    """Whether the check, added to that test, passes every answer with the rule and fails most without it."""
    expected = Expected.model_validate(check)

    def results(without):
        return (SeenAnswer([reply.as_seen()]).passes(expected) for reply in replies(project, question, without))

    lost = results(name)
    first_two = [next(lost), next(lost)]
    is_caught = first_two.count(False) == 2 or (False in first_two and next(lost) is False)
    return is_caught and all(results(None))


def measure(project, folder, is_thorough):
    """Each input is one test, which asks only that there is an answer."""
    inputs = list(dict.fromkeys(question for _, question, _ in RULES[project]))
    evals = [{"id": f"e{n}", "input": text, "expected": {"mustMatch": r"\w"}} for n, text in enumerate(inputs)]
    shutil.copy(REAL / project / "prompt.md", folder)
    config = {"prompt": "prompt.md", "evals": ["evals.yaml"], "provider": SETTINGS}
    for name, data in (("causeval.yaml", config), ("evals.yaml", {"evals": evals})):
        (folder / name).write_text(yaml.safe_dump(data), encoding="utf-8")
    report = causeval.verify(config=folder / "causeval.yaml", diagnose=is_thorough or None)
    matter = truth(project)
    print(f"{project}: {len(matter)} rules change the answers; {report.usage.requests} calls")
    for rule, result in zip(report.rules, report.causal_results, strict=True):
        name = next((name for name, _, _ in RULES[project] if name in rule.quote), None)
        line = f"  {'matters' if name in matter else '-':8}{result.effect!s:16}{rule.quote}"
        if result.is_blind_spot and (added := result.assertion_to_add):
            question = inputs[int(added.eval_id[1:])]
            is_caught = detects(project, name or rule.quote, question, result.effect_evidence.check)
            line += f"  [{question} {added.line}: {'detects' if is_caught else 'does not detect'}]"
        print(line, flush=True)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("truth", "verify"):
        for project in RULES:
            with tempfile.TemporaryDirectory() as folder, keeping_replies(REAL / project / "replies.json"):
                if part == "truth":
                    print(f"{project}: {', '.join(sorted(truth(project)))}", flush=True)
                else:
                    measure(project, Path(folder), is_thorough=part == "diagnose")
