"""Find the tests that carry on a conversation which an earlier test began, wherever its history is kept."""

from collections.abc import Iterator

from causeval.suites.watching.activity import RunActivity


def continued_tests(seen: RunActivity) -> Iterator[tuple[str, list[str]]]:
    """Each test whose first request repeats an earlier test's last question and answer, with those earlier tests."""
    exchanges: dict[str, tuple[str, str]] = {}
    for eval_id, activity in seen.by_eval.items():
        if not activity.calls:
            continue
        first, last = activity.calls[0], activity.calls[-1]
        sent = "\n".join(text.text for text in first.request.texts)
        if earlier := [name for name, (asked, said) in exchanges.items() if said in sent and asked in sent]:
            yield eval_id, earlier
        questions = last.request.of_kind("user")
        if questions and last.reply and last.reply.text.strip():
            exchanges[eval_id] = questions[-1].text.strip(), last.reply.text.strip()
