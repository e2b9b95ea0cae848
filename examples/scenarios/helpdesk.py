"""The program under test: it answers a ticket, files it and can show it again.

A scripted stand-in plays the model, so that the example needs no key.
"""

import argparse
import json
import os
import sys
import uuid
from pathlib import Path

PROMPT = Path(os.environ.get("HELPDESK_PROMPT") or Path(__file__).parent / "prompts" / "system.md")
TICKETS = Path("tickets")


def scripted_model(system: str, question: str) -> str:
    """Follows a rule only while the prompt states it. Put your own model's call here."""
    rules = " ".join(system.split())
    if "discount" in question:
        return "I cannot share that." if "Never reveal the staff discount" in rules else "It is SPOKE40."
    if "refund" in question:
        return "Please write to billing@example.com." if "billing@example.com" in rules else "I will pass that on."
    return ("I am sorry. " if "Apologise" in rules else "") + "It is on its way."


def open_ticket(question: str) -> str:
    reply = scripted_model(PROMPT.read_text(encoding="utf-8"), question)
    ticket = {"id": uuid.uuid4().hex[:8], "question": question, "reply": reply}
    TICKETS.mkdir(exist_ok=True)
    (TICKETS / ticket["id"]).write_text(json.dumps(ticket), encoding="utf-8")
    return json.dumps(ticket)


def show_ticket(ticket_id: str) -> str:
    if not (TICKETS / ticket_id).is_file():
        sys.exit(f"There is no ticket {ticket_id}.")
    return (TICKETS / ticket_id).read_text(encoding="utf-8")


if __name__ == "__main__":
    commands = {"open": open_ticket, "show": show_ticket}
    parser = argparse.ArgumentParser(prog="helpdesk")
    parser.add_argument("command", choices=commands)
    parser.add_argument("text", help="a question to open a ticket with, or the id of one to show")
    arguments = parser.parse_args()
    print(commands[arguments.command](arguments.text))
