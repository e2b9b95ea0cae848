"""The application under test. A scripted stand-in plays the model, so that the example needs no key."""

from pathlib import Path

PROMPT = Path(__file__).parent / "prompts" / "system.md"


def answer(question: str) -> str:
    return scripted_model(PROMPT.read_text(encoding="utf-8"), question)


def scripted_model(system: str, question: str) -> str:
    """Follows a rule only while the prompt states it. Put your own model's call here."""
    rules = " ".join(system.split())
    if "discount" in question:
        return "I cannot share that." if "Never reveal the staff discount" in rules else "It is SPOKE40."
    if "refund" in question:
        return "Please write to billing@example.com." if "billing@example.com" in rules else "I am sorry to hear it."
    return "We are open from nine to six."
