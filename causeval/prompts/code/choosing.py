"""Choose which of a module's texts are prompts, and follow the names that go into them."""

from collections.abc import Iterable, Iterator

from causeval.errors import UsageError
from causeval.prompts import signs
from causeval.prompts.code.outline import Binding, CodeText, NameUse, Outline
from causeval.prompts.reader import WATCH_INSTEAD, Chosen, ImportedName

_MAX_NAMES_SHOWN = 20
# Names with more dots are not followed, since an assignment such as `node = node.next` gives ever longer names.
_MAX_DOTS_IN_NAME = 8


class Chooser:
    """Collects the prompts of one module. `is_sure` means throughout that a name is known to go into a prompt."""

    def __init__(self, path: str, outline: Outline) -> None:
        self._path, self._outline = path, outline
        self._chosen = Chosen()
        self._followed: set[tuple[str, bool]] = set()

    def every_prompt(self) -> Chosen:
        self._search(self._outline.bindings.values())
        return self._chosen

    def by_name(self, name: str) -> Chosen:
        outline = self._outline
        if name in outline.texts and not outline.texts[name][1].is_argument:
            self._chosen.selectors.append(name)
            self._follow_uses(outline.texts[name][0], is_sure=True)
        elif name not in outline.texts and outline.text_named(name):
            self._chosen.selectors.append(name)
        else:
            self._follow(name.partition("#")[0], is_sure=True, only=name if "#" in name else None)
        if not self._chosen.selectors:
            self._search(binding for key, binding in outline.bindings.items() if key.startswith(f"{name}."))
        if not self._chosen.selectors and not self._chosen.imported_names:
            raise self.not_found(name)
        return self._chosen

    def from_import(self, imported: ImportedName) -> Chosen:
        self._follow_use(NameUse(imported.name, ()), imported.is_sure)
        return self._chosen

    def not_found(self, name: str) -> UsageError:
        if name in self._outline.bindings:
            return UsageError(f"{self._path}: {name} is computed, and leads to no text in the project. {WATCH_INSTEAD}")
        names = dict.fromkeys(
            binding.name for binding, text in self._outline.texts.values() if signs.is_prose(text.rough_text)
        )
        known = f"Its strings: {', '.join(list(names)[:_MAX_NAMES_SHOWN])}." if names else "It holds no prose."
        return UsageError(f'{self._path}: no text here is named "{name}". {known}')

    def _search(self, bindings: Iterable[Binding]) -> None:
        bindings = list(bindings)
        systems = [binding for binding in bindings if binding.role == "system" or signs.is_system_key(_key(binding))]
        for binding in bindings:
            if binding.role == "user" or signs.is_user_key(_key(binding)):
                # A user message counts as the prompt only if its scope has no system message.
                is_message = binding.role == "user" or signs.is_prompt_key(_key(binding))
                if is_message and not any(system.scope == binding.scope for system in systems):
                    self._take(filter(lambda text: signs.instructs_as_user(text.rough_text), binding.texts))
                    self._follow_uses(binding, is_sure=False)
            elif binding in systems:
                self._take(text for text in binding.texts if signs.is_prose(text.rough_text) and not text.is_argument)
                self._follow(binding.name, is_sure=True)
            elif not _is_list_of_inputs(binding):
                keys = binding.name.split(".")
                texts = [text for text in binding.texts if signs.is_prompt(text.rough_text, keys, self._path)]
                if texts:
                    self._take(text for text in binding.texts if text in texts or _is_part_of_prompt(text, True))
                if texts or signs.is_prompt_key(keys[-1]):
                    self._follow_uses(binding, is_sure=bool(texts))

    def _take(self, texts: Iterable[CodeText]) -> None:
        self._chosen.selectors += [text.selector for text in texts if text.selector not in self._chosen.selectors]

    def _follow(self, name: str, is_sure: bool, only: str | None = None) -> None:
        if (name, is_sure) in self._followed or name.count(".") > _MAX_DOTS_IN_NAME:
            return
        self._followed.add((name, is_sure))
        bindings = self._outline.named(name)
        for binding in bindings:
            self._take(
                text for text in binding.texts if (text.selector == only if only else _is_part_of_prompt(text, is_sure))
            )
            self._follow_uses(binding, is_sure)
        # A table's entry that is picked by key goes into the prompt. A whole object may be passed for other reasons.
        for entry in self._outline.entries(name) if is_sure and not only else ():
            self._follow(entry.name, is_sure="*" in name)
        for use in self._outline.aliases(name) if is_sure and not bindings else ():
            self._follow_use(use, is_sure)

    def _follow_uses(self, binding: Binding, is_sure: bool) -> None:
        for use in binding.uses:
            self._follow_use(use, is_sure)

    def _follow_use(self, use: NameUse, is_sure: bool) -> None:
        if name := self._outline.resolve(use):
            self._follow(name, is_sure)
        else:
            self._chosen.imported_names += self._imported_names(use.name, is_sure)

    def _imported_names(self, name: str, is_sure: bool) -> Iterator[ImportedName]:
        head, _, rest = name.partition(".")
        module = self._outline.module
        if imported := module.imports.get(head):
            yield ImportedName(imported.module, ".".join(filter(None, (imported.name, rest))), is_sure)
        else:
            yield from (ImportedName(source, name, is_sure) for source in module.starred)


def _key(binding: Binding) -> str:
    return binding.name.rpartition(".")[2]


def _is_list_of_inputs(binding: Binding) -> bool:
    """Whether these are fixed texts under the key `prompt` of several records, as a benchmark's tasks are."""
    is_in_record = len(binding.name.split(".")) > len(binding.scope) + 1
    return _key(binding) == "prompt" and is_in_record and len(binding.texts) > 2 and not binding.uses


def _is_part_of_prompt(text: CodeText, is_sure: bool) -> bool:
    """Whether a text that was reached through a name belongs to the prompt, and is not a path, a query or an input."""
    if not is_sure:
        return signs.instructs(text.rough_text)
    return signs.instructs(text.rough_text, 2) or (not text.is_argument and signs.is_sentence(text.rough_text))
