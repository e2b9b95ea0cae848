"""Find the blocks that show an example instead of giving an instruction."""

import re
from collections.abc import Sequence

from causeval.extractor import cues, sentences
from causeval.extractor.outline import Block

_EXAMPLE = r"(?:examples?|samples?|few[-_ ]?shots?|примеры?|ejemplos?|exemples?|exemplos?|beispiele?)"
_CJK_EXAMPLE = "示例|例子|样例|範例|例如|^例|[力答]例|예시"
_TITLE = re.compile(rf"^\W*(?:[\w.-]+[ _-]){{0,2}}{_EXAMPLE}(?![^\W_\d])|{_EXAMPLE}\W*$|{_CJK_EXAMPLE}", re.IGNORECASE)
_ALSO_RULES = re.compile(r"\b(?:rules?|guidelines?|instructions?|using|use|writing|giving|providing)\b", re.IGNORECASE)
_INTRODUCTION = re.compile(rf"\b(?:{_EXAMPLE}\b|for instance|e\.g\.|like this|like so)|{_CJK_EXAMPLE}", re.IGNORECASE)
_INLINE = re.compile(
    rf"\W*(?:(?:\w+ )?{_EXAMPLE}(?: (?:of [^:]{{1,80}}|\w+))?|e\.g\.|ex\.?|{_CJK_EXAMPLE})\s*[:：]\s*\S"
    r"|\W*(?:good|bad|wrong|right|correct|incorrect|before|after|instead of)\s*:\s*[\"“'`]",
    re.IGNORECASE,
)
_TURN = re.compile(
    r"""\W{0,3}(?:
      (?P<asks>user|human|customer|client|student|patient|guest|caller|q|question|query|пользователь|用户|ユーザー)
    | (?P<answers>assistant|ai|bot|agent|model|you|a|answer|response|reply|tutor|ассистент|助手)
    | (?P<given>input|task|text|ввод|输入) | (?P<returned>output|result|вывод|输出)
    )(?:\ ?\d+)?\]?\s*[:：]""",
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED = re.compile(r"""\W{0,2}["“«「'>]""")
_BOUNDARY = re.compile(rf"\W*(?:(begin|start)|end)(?: of)?[ _]{_EXAMPLE}\W*$", re.IGNORECASE | re.MULTILINE)
_ABSOLUTE = re.compile(r"(?:never|always|do not|don't|you must|you should)\b", re.IGNORECASE)
_ABOUT_THE_TASK = re.compile(r"\b(?:the user|users|the customer|your (?:answer|repl|respons|output))", re.IGNORECASE)
_TURN_REACH = 4


def example_blocks(blocks: Sequence[Block], text: str) -> set[Block]:
    """Rules often follow examples with no heading between, so an instruction ends a run of them."""
    lines = [cues.plain(block.span.of(text)) for block in blocks]
    turns = _dialogue_turns(lines)
    fenced_off = _between_boundaries(text)
    found: set[Block] = set()
    escaped: set[Block] = set()
    running = just_introduced = False
    for index, (block, line) in enumerate(zip(blocks, lines, strict=True)):
        if index and (block.headings, block.elements) != (blocks[index - 1].headings, blocks[index - 1].elements):
            running = just_introduced = False
        looks_like_one = block.kind == "data" or bool(block.marker.of(text).strip() == ">" or _TURN.match(line))
        looks_like_one = looks_like_one or bool(_QUOTED.match(line))
        steps_out = not looks_like_one and (block.parent in escaped or _steps_out(block, line, just_introduced))
        if _is_tagged(block) or any(start <= block.span.start < end for start, end in fenced_off):
            is_example = True
        elif index in turns or _INLINE.match(line):
            is_example, running = True, block.kind == "text"
        elif steps_out:
            is_example = running = False
        elif block.kind == "item":
            running = running and not block.opens_paragraph and not _INLINE.match(lines[index - 1])
            is_example = running or block.parent in found or _is_titled(block)
            is_example = is_example or any(_introduces(cues.plain(each.span.of(text))) for each in block.ancestors())
        else:
            running = just_introduced or (running and (looks_like_one or not block.opens_paragraph))
            is_example = running or _is_titled(block)
        if is_example:
            found.add(block)
        elif steps_out and not _introduces(line) and (running or _is_titled(block)):
            escaped.add(block)
        opens_turn = is_example and bool(_TURN.fullmatch(line))
        just_introduced = block.kind == "text" and (_introduces(line) or opens_turn)
    return found


def _introduces(line: str) -> bool:
    last_sentence = line[-200:].rpartition(". ")[2]
    return bool(
        sentences.ENDS_IN_COLON.search(last_sentence)
        and _INTRODUCTION.search(re.sub(r"\([^()]*\)", "", last_sentence))
        and not re.search(r"\b(?:rules|principles|guidelines|instructions)\b", last_sentence, re.IGNORECASE)
    )


def _is_title(title: str) -> bool:
    return bool(_TITLE.search(title)) and not _ALSO_RULES.search(title)


def _is_titled(block: Block) -> bool:
    # A top heading such as "Example Corp assistant" names the prompt, not a section of examples.
    return any(_is_title(each.title) and (each.start > 10 or len(each.title.split()) < 3) for each in block.headings)


def _is_tagged(block: Block) -> bool:
    return any(_is_title(element.name.replace("_", " ")) for element in block.elements)


def _steps_out(block: Block, line: str, just_introduced: bool) -> bool:
    if _ABSOLUTE.match(cues.main_clause(line)):
        return True
    if block.kind != "text" or just_introduced:
        return False
    if sentences.ENDS_IN_COLON.search(line) and len(line) < 40:
        return bool(re.search(r"rules|important|remember|notes?|guidelines|constraints", line, re.IGNORECASE))
    speaks_as_the_assistant = re.search(r"\b(?:I|I'm|I'll|me|my)\b", line)
    return not speaks_as_the_assistant and (cues.instructs(line, surely=True) or bool(_ABOUT_THE_TASK.search(line)))


def _dialogue_turns(lines: Sequence[str]) -> set[int]:
    """A question with its answer is an example. One "Input:" with one "Output:" may be a specification."""
    roles = [turn.lastgroup if (turn := _TURN.match(line)) else None for line in lines]
    repeated = roles.count("given") > 1
    turns: set[int] = set()
    for index, role in enumerate(roles):
        if role == "asks" or (role == "given" and (repeated or _QUOTED.match(lines[index].partition(":")[2]))):
            following = range(index + 1, min(index + 1 + _TURN_REACH, len(roles)))
            answer = next((each for each in following if roles[each] in ("answers", "returned")), None)
            if answer:
                turns.update((index, answer))
    return turns


def _between_boundaries(text: str) -> list[tuple[int, int]]:
    spans, start = [], None
    for line in re.finditer(r"^.{9,40}$", text, re.MULTILINE):
        if boundary := _BOUNDARY.match(line[0]):
            if boundary[1]:
                start = line.start()
            elif start is not None:
                spans.append((start, line.end()))
                start = None
    return spans
