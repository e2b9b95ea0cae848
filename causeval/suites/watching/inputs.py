"""Find a test's own input inside a user message that the application built around it."""

import re
from collections.abc import Iterable
from itertools import islice

_MOST_COMPARED = 20
_LABEL = re.compile(r"\s*(?:[^\n:]{1,40}: |<\w+>)")
_CLOSING_TAG = re.compile(r"</\w+>\s*$")


def own_input(message: str, other_messages: Iterable[str], templates: str, written_in_test: str) -> str:
    """The part of `message` that is the test's own input.

    A line belongs to the application if it is in the prompt files, or in the messages of all the other tests.
    """
    others = list(islice((other for other in other_messages if other != message), _MOST_COMPARED))

    def is_the_applications(text: str) -> bool:
        return text.strip() in templates or (bool(others) and all(text.strip() in other for other in others))

    if message.strip() in written_in_test:
        return message
    blocks = [""]
    for line in message.splitlines(keepends=True):
        label = _LABEL.match(line)
        if line.strip() and is_the_applications(line):
            blocks.append("")
        elif label and is_the_applications(label[0]):
            blocks.append(_CLOSING_TAG.sub("", line[label.end() :]))
        else:
            blocks[-1] += line
    inputs = [block.strip() for block in blocks if block.strip()]
    # Where there are several, such as a document and a question, the question usually comes last.
    return next((text for text in inputs if text in written_in_test), inputs[-1] if inputs else "")
