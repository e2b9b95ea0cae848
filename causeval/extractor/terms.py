"""The stems of the words that say what a text is about."""

import re
from functools import cache

from snowballstemmer.english_stemmer import EnglishStemmer

# Chinese and Japanese have no spaces, so there each pair of neighbouring characters counts as a word.
_WORD = re.compile(r"(?=([\u3040-\u9fff]{2}))|(\d+(?:[.,-]\d+)*|[^\W\d_\u3040-\u9fff]+)")
_STOP_WORDS = frozenset(
    """a about after all also always am an and any are as at be been before being but by can cannot could did do
    does doesn don each for from had has have how i if in instead into is it its just ll may me might must my
    never no not of on only or other otherwise our please s shall should so such t than that the their them then
    there these they this those to unless until up us was we were what when whether which while who will with
    without would you your answer ask asks assistant customer customers eval reply respond response responses
    say tell test user users""".split()
)
_stem = cache(EnglishStemmer().stemWord)
# The stemmer knows only English, so a word that is not ASCII is cut to this length instead.
_NON_ASCII_STEM_LENGTH = 5


def terms(text: str) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold()
    found = {pair or word for pair, word in _WORD.findall(spaced)} - _STOP_WORDS
    return {_stem(word) if word.isascii() else word[:_NON_ASCII_STEM_LENGTH] for word in found}
