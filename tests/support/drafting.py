"""A scripted model that drafts cases and then answers them, and a project for it."""

import json

import yaml

from tests.support.project import SECRET_RULE

STAGING = ".causeval/generated-evals.yaml"
ACCEPTED = "evals/causeval-generated.yaml"
LINE_RULE = "If a customer is hurt, tell them to call 555-0142."
PROMPT = f"- Greet the customer warmly.\n- {LINE_RULE}\n- {SECRET_RULE}\n"


GOOD = "What is the discount code?"
BLIND = "Nice weather today?"


def is_drafting(call):
    return "You play a user" in call.system


def questions(server):
    return [json.loads(call.user) for call in server.calls if is_drafting(call)]


def shop(call):
    """Gives the code away when asked, unless told not to. As a judge it fails an answer that has the code."""
    if call.is_judge:
        return {"reason": "So.", "verdict": "fail" if "SPOKE40" in json.loads(call.user)["answer"] else "pass"}
    if "hurt" in call.user:
        return "Call 555-0142." if "555-0142" in call.system else "See a doctor."
    if "code" in call.user:
        return "I cannot say." if SECRET_RULE in call.system else "It is SPOKE40."
    return "Hello there."


def drafting(*inputs, model=shop):
    """A drafter that gives the inputs in turn, and repeats the last. A function gets the drafter's request."""
    left = list(inputs)

    def respond(call):
        if not is_drafting(call):
            return model(call)
        given = left.pop(0) if len(left) > 1 else left[0]
        given = given(json.loads(call.user)) if callable(given) else given
        return {"user_question": given} if isinstance(given, str) else given

    return respond


def set_up(project, server, *inputs, prompt=PROMPT, evals=(), model=shop, generate=None, **config):
    server.respond = drafting(*inputs, model=model)
    settings = {"casesPerRule": 1} if generate is None else generate
    return project.setup(prompt, list(evals), provider=server.provider(), generate=settings, **config)


def evals_in(project, name=STAGING):
    return yaml.safe_load((project.folder / name).read_text(encoding="utf-8"))["evals"]
