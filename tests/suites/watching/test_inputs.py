import pytest

from causeval.suites.watching.inputs import own_input

LETTER = "Summarise the letter.\n\n<letter>\n{}\n</letter>\nKeep every date."
SEARCH = "Context: {}\nQuestion: {}\nAnswer:"


@pytest.mark.parametrize(
    ("message", "others", "templates", "wanted"),
    [
        ("How much is a bell?", ["How much is a tyre?"], "Be brief.", "How much is a bell?"),
        (LETTER.format("One.\n\nTwo."), [LETTER.format("Three.")], "", "One.\n\nTwo."),
        (LETTER.format("One.\nTwo."), [], repr(LETTER), "One.\nTwo."),
        (SEARCH.format("Bells cost $4.", "A bell?"), [SEARCH.format("Tyres cost $9.", "A tyre?")], "", "A bell?"),
        ("<q>A bell?</q>", ["<q>A tyre?</q>"], "", "A bell?"),
        ("Note: my bell broke.", ["My tyre is flat."], "", "Note: my bell broke."),
    ],
)
def test_the_input_is_what_the_application_did_not_write(message, others, templates, wanted):
    assert own_input(message, others, templates, "") == wanted


def test_of_two_inputs_the_one_that_stands_in_the_test_is_its_own():
    message, other = "Question: A bell?\nContext: Bells ring.", "Question: A tyre?\nContext: Tyres roll."
    assert own_input(message, [other], "", 'ask("A bell?")') == "A bell?"
