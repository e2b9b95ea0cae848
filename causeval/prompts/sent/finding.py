"""Find the project's texts in the calls of a suite's first pass, and give each text its role."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from causeval.model.choices import SeenRole, TextRole
from causeval.model.prompt import SEPARATOR, PromptFile, split_name
from causeval.model.report import SentText
from causeval.prompts.sent.agents import Agents, ReadTexts
from causeval.prompts.sent.call_roles import CallRoles
from causeval.prompts.sent.configured_roles import keys_for
from causeval.prompts.sent.other_callers import OtherCallers
from causeval.prompts.sent.prompt_files import passages_holding, prompt_file, with_continuations
from causeval.prompts.sent.requests import SentCall
from causeval.prompts.sent.sources import SourceFile, Sources
from causeval.prompts.sent.text_roles import Excerpt, OwnRequest, TextRoles, excerpts_in
from causeval.prompts.sent.tracing import Tracer
from causeval.redact import excerpt as shortened
from causeval.redact import redact

# A text that is used in several ways has the first of these roles.
_PRECEDENCE: tuple[SeenRole, ...] = ("application", "unclear", "simulator", "document", "grader")
_OPENING_LENGTH = 60
# Two files may share a short sentence, or a single one, by chance.
_FEWEST_TELLING_WORDS, _FEWEST_SHARED_SENTENCES = 4, 2
# A file with more texts than this is a data set, and is listed once.
_MOST_NAMED_IN_A_FILE = 20
# How many identical copies of a text count as sent, where None means all. Tools often repeat a description, and each
# copy can be deleted alone.
_MOST_COPIES = {"system": 4, "tool-description": None, "field-description": None}


@dataclass(frozen=True)
class _Use:
    call: SentCall
    excerpt: Excerpt
    role: SeenRole
    is_configured: bool = False


class SentPrompts:
    def __init__(self, calls: Sequence[SentCall], sources: Sources, roles: Mapping[str, TextRole]) -> None:
        """`roles` is the value of `roles` in the config."""
        answers = {answer.strip() for call in calls for answer in call.answers}
        # Leave out the model's own earlier turns. The project did not write them, even if a test holds the same words.
        texts = {
            call: [text for text in call.texts if text.kind != "assistant" or text.text.strip() not in answers]
            for call in calls
        }
        tracer = Tracer({text for sent in texts.values() for text in sent}, sources)
        self._readings = {
            call: [(kind, tracer.readings(text, call.frames)) for kind, text in sent] for call, sent in texts.items()
        }
        self.texts: dict[SentCall, ReadTexts] = {
            call: [(kind, readings[0]) for kind, readings in sent] for call, sent in self._readings.items()
        }
        self._agents = Agents(self.texts, sources)
        self._callers = CallRoles(self._agents, sources)
        self._sources, self._configured = sources, roles
        self._selectors: dict[tuple[str, int], str] = {}
        self.unused_roles = set(roles)
        """The keys of `roles` that match no text."""
        self._uses = list(self._all_uses())
        self._configured_calls: dict[SentCall, SeenRole] = {}
        for use in self._uses:
            if use.is_configured and use.role != "document" and use.excerpt.kind in ("system", "user"):
                self._configured_calls.setdefault(use.call, use.role)

    def role_of(self, call: SentCall) -> SeenRole:
        return self._configured_calls.get(call) or self._callers.of(call)

    @cached_property
    def other_callers(self) -> OtherCallers:
        return OtherCallers.among(self._agents, self.role_of)

    @cached_property
    def files(self) -> list[PromptFile]:
        """The application's prompts, as if the user had named them."""
        files = [
            prompt_file(
                file,
                [excerpt for excerpt, role in excerpts if role == "application"],
                [excerpt for excerpt, role in excerpts if role in ("grader", "simulator") or self._is_barred(excerpt)],
            )
            for file, excerpts in self._by_file.items()
            if any(role == "application" for _, role in excerpts)
        ]
        own = (use for use in self._uses if use.role == "application" and use.excerpt.kind in ("system", "user"))
        return with_continuations(files, [(use.call, use.excerpt) for use in own])

    def listing(self, named: Collection[PromptFile] = ()) -> list[SentText]:
        """The sent texts, for the report. A text in a prompt that the user named always counts as the application's."""
        listed: dict[tuple[str, SeenRole], SentText] = {}
        for file, excerpts in self._by_file.items():
            places = [passage.place for prompt in named if prompt.path == file.name for passage in prompt.passages]
            for excerpt, seen_role in excerpts:
                is_named = any(place.start <= excerpt.span.start < place.end for place in places)
                role = "application" if is_named else seen_role
                is_many = role != "application" and len(excerpts) > _MOST_NAMED_IN_A_FILE
                is_data = is_many or (role == "document" and not file.is_code)
                name = file.name if is_data else SEPARATOR.join(filter(None, (file.name, self._selector(excerpt))))
                entry = SentText(
                    file=file.name,
                    line=excerpt.places[0].line,
                    role=role,
                    name=name,
                    opening=shortened(redact(excerpt.text), _OPENING_LENGTH),
                    # A user's question often reads like an instruction, so a user message needs more than one.
                    instructs=excerpt.instructs and (excerpt.kind != "user" or excerpt.instructions > 1),
                )
                listed.setdefault((name, role), entry)
        return list(listed.values())

    def originals(self) -> Iterator[tuple[str, str]]:
        """Each test file that holds its own copy of a prompt, with the application's file that the suite never read."""
        sources = self._sources
        for file, excerpts in self._by_file.items():
            own = [excerpt for excerpt, role in excerpts if role == "application" and file.is_among_tests]
            sent = {sentence.template for excerpt in own for sentence in excerpt.sentences}
            telling = {text for text in sent if len(text.split()) >= _FEWEST_TELLING_WORDS}
            if len(telling) < _FEWEST_SHARED_SENTENCES:
                continue
            unread = [path for path in sources.not_loaded if not sources.is_among_tests(path)]
            shared = Counter(
                name
                for places in sources.search(telling, unread).values()
                for name in {
                    place.file.name for place in places if place.match.is_sure and not place.file.quotes_others
                }
            )
            for name, count in shared.most_common(1):
                if count >= max(len(telling) / 2, _FEWEST_SHARED_SENTENCES):
                    yield file.name, name

    def is_configured(self, text: SentText) -> bool:
        return bool(keys_for(self._configured, *split_name(text.name)))

    def _all_uses(self) -> Iterator[_Use]:
        roles = self._callers
        others = [call for call in self.texts if roles.of(call) != "application"]
        uses = [
            _Use(call, excerpt, roles.of(call))
            for call in others
            for kind, reading in self.texts[call]
            for excerpt in excerpts_in(kind, reading)
        ]
        sent_by_others = {place.key for use in uses for place in use.excerpt.places}
        requests = {call: self._request(call, sent_by_others) for call in self.texts if roles.of(call) == "application"}
        text_roles = TextRoles(list(requests.values()), self._agents.harness)
        answers = "\n".join({answer for call in requests for answer in call.answers})
        for use in uses:
            if _is_a_prompt(use.excerpt, answers):
                yield self._as_configured(use.call, use.excerpt, use.role)
        for call, request in requests.items():
            for excerpt in request.excerpts:
                role = text_roles.of(excerpt, request)
                if role or (not excerpt.file.is_test and self._configured_role(excerpt)):
                    yield self._as_configured(call, excerpt, role or "unclear")

    def _request(self, call: SentCall, sent_by_others: Collection[tuple[str, int]]) -> OwnRequest:
        """The call with its excerpts. Any copy of a text may be the sent one, except those that other callers send."""
        excerpts: list[Excerpt] = []
        for kind, readings in self._readings[call]:
            free = [
                reading
                for reading in readings
                if not any(sentence.place and sentence.place.key in sent_by_others for sentence in reading)
            ]
            for reading in (free or readings[:1])[: _MOST_COPIES.get(kind, 1)]:
                excerpts += excerpts_in(kind, reading)
        return OwnRequest(self._agents.own_frames(call), call.question, excerpts)

    def _as_configured(self, call: SentCall, excerpt: Excerpt, role: SeenRole) -> _Use:
        configured = self._configured_role(excerpt)
        return _Use(call, excerpt, configured or role, bool(configured))

    def _configured_role(self, excerpt: Excerpt) -> TextRole | None:
        # Check the file's name first, since finding a text's selector means parsing its file.
        if not keys_for(self._configured, excerpt.file.name, None):
            return None
        keys = keys_for(self._configured, excerpt.file.name, self._selector(excerpt))
        self.unused_roles -= set(keys)
        return self._configured[keys[0]] if keys else None

    def _is_barred(self, excerpt: Excerpt) -> bool:
        return self._configured_role(excerpt) not in (None, "application")

    def _selector(self, excerpt: Excerpt) -> str:
        key = excerpt.places[0].key
        if key not in self._selectors:
            found = passages_holding(excerpt.file, excerpt.places[:1])
            self._selectors[key] = found.passages[0].selector if found else ""
        return self._selectors[key]

    @cached_property
    def _by_file(self) -> dict[SourceFile, list[tuple[Excerpt, SeenRole]]]:
        """Each file's distinct excerpts with their roles, sorted so that the order of the calls does not matter."""
        best: dict[tuple[str, int], int] = {}
        for use in self._uses:
            for place in use.excerpt.places:
                best[place.key] = min(best.get(place.key, len(_PRECEDENCE)), _PRECEDENCE.index(use.role))
        found = defaultdict(list)
        of_application = {use.excerpt.file for use in self._uses if use.role in ("application", "document")}
        different = {(use.excerpt.file.name, use.excerpt.span, use.role, use.excerpt.kind): use for use in self._uses}
        for _, use in sorted(different.items()):
            # A sentence of the application's prompt stays the application's, even if a grader is also shown it.
            own = [
                sentence
                for sentence in use.excerpt.sentences
                if sentence.place and _PRECEDENCE[best[sentence.place.key]] == use.role
            ]
            # The application's data does not become a grader's prompt just because the grader is shown more of it.
            is_shown = use.role == "grader" and use.excerpt.kind != "system" and not use.excerpt.file.is_code
            if own and not (is_shown and use.excerpt.file in of_application and not use.excerpt.instructs):
                found[use.excerpt.file].append((Excerpt(use.excerpt.kind, use.excerpt.reading, own), use.role))
        return dict(found)


def _is_a_prompt(excerpt: Excerpt, answers: str) -> bool:
    """Whether an excerpt in a grader's or a simulator's call is part of that caller's prompt.

    A grader is also shown the test's question, the expected answer and the application's `answers`, which are not its
    prompt.
    """
    if excerpt.kind == "system":
        return True
    if all(sentence.text in answers for sentence in excerpt.sentences):
        return False
    return excerpt.instructs or not (excerpt.file.is_among_tests or excerpt.file.is_code)
