"""Source files in languages that have no reader. Read as prose, their code and comments would pass for rules."""

import re

from causeval.errors import UsageError
from causeval.model.prompt import PromptFile, split_name
from causeval.prompts.plain_text import TextReader

SUFFIXES = tuple(
    """.astro .bash .c .cc .clj .cpp .cs .dart .erl .ex .exs .fs .go .groovy .h .hpp .hs .ipynb .java .jl .kt .kts .lua
    .m .ml .mm .nim .php .pl .ps1 .pyi .r .rb .rs .scala .sh .sql .svelte .swift .tf .vb .vue .zig .zsh""".split()
)
_PROMPT_IN_QUOTES = re.compile(r"""["'`]\s*You are (?:an?|the) """)


class UnreadCode(TextReader):
    is_readable = False

    def may_hold_prompt(self, path: str, text: str) -> bool:
        return bool(_PROMPT_IN_QUOTES.search(text))

    def read(self, name: str, text: str) -> PromptFile:
        raise UsageError(
            f"{split_name(name)[0]}: causeval reads prompts from Python, JavaScript and TypeScript, and from no other "
            "source code. Run `causeval verify` with your suite and no prompt: it then watches what the suite sends. "
            "Or move the prompt to a text file."
        )
