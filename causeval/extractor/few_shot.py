"""Find the blocks that show an example instead of giving an instruction."""

import re
from bisect import bisect_right
from collections.abc import Sequence

from causeval.extractor import cues, sentences
from causeval.extractor.outline import TextBlock

_EXAMPLE = r"(?:examples?|samples?|few[-_ ]?shots?|примеры?|ejemplos?|exemples?|exemplos?|beispiele?)"
_CJK_EXAMPLE = "示例|例子|样例|範例|例如|^例|[力答]例|예시"
_TITLE = re.compile(rf"^\W*(?:[\w.-]+[ _-]){{0,2}}{_EXAMPLE}(?![^\W_\d])|{_EXAMPLE}\W*$|{_CJK_EXAMPLE}", re.IGNORECASE)
_SHOWN = (
    r"(?:good|bad|few|more|some|usage|(?:in)?correct|positive|negative|input|output|response|repl(?:y|ie)|answer"
    r"|dialog(?:ue)?|conversation|interaction|exchange|question|quer(?:y|ie)|antwort)"
)
# "Code examples" and "Blood samples" may head rules about those things. "Good examples" cannot.
_SURE_TITLE = re.compile(
    rf"^[\W\d]*(?:{_SHOWN}s?[ _-])*(?!sample (?!{_SHOWN})[a-z]){_EXAMPLE}|{_CJK_EXAMPLE}", re.IGNORECASE
)
_ALSO_RULES = re.compile(
    r"\b(?:rules?|guidelines?|instructions?|polic(?:y|ies)|using|use|writing|giving|providing)\b"
    rf"|(?:\band|&) {_EXAMPLE}",
    re.IGNORECASE,
)
_BACK_TO_RULES = re.compile(r"rules|important|remember|reminder|notes?\b|guidelines|constraints|instructions", re.I)
_INTRODUCTION = re.compile(rf"\b(?:{_EXAMPLE}\b|for instance|e\.g\.|like this|like so)|{_CJK_EXAMPLE}", re.IGNORECASE)
_INLINE = re.compile(
    rf"\W*(?:(?:\w+ )?{_EXAMPLE}(?: (?:of [^:]{{1,80}}|\w+))?|e\.g\.|ex\.?|{_CJK_EXAMPLE})\s*[:：]\s*\S"
    r"|\W*(?:good|bad|wrong|right|correct|incorrect|before|after|instead of)\s*:\s*[\"“'`]",
    re.IGNORECASE,
)
_TURN = re.compile(
    r"""\W{0,3}(?:
      (?P<asks>user|human|customer|client|student|patient|guest|caller|q|question|query|usuario|cliente|utilisateur
        |nutzer|kunde|пользователь|用户|ユーザー)
    | (?P<answers>assistant|ai|bot|agent|model|you|a|answer|response|reply|tutor|asistente|assistent|ассистент|助手)
    | (?P<given>input|task|text|review|tweet|sentence|message|ticket|ввод|输入|入力)
    | (?P<returned>output|result|label|sentiment|category|classification|translation|вывод|输出|出力)
    )(?:\ ?\d+)?\]?\s*[:：]""",
    re.IGNORECASE | re.VERBOSE,
)
_QUOTED = re.compile(r"""\W{0,2}["“«「'>]""")
_BOUNDARY = re.compile(rf"\W*(?:(begin|start)|end)(?: of)?[ _]{_EXAMPLE}\W*$", re.IGNORECASE | re.MULTILINE)
_ABSOLUTE = re.compile(r"(?:never|always|do not|don't|you must|you should)\b", re.IGNORECASE)
_ABOUT_THE_TASK = re.compile(r"\b(?:the user|users|the customer|your (?:answer|repl|respons|output))", re.IGNORECASE)
_BINDS = re.compile(r"\b(?:must|should|never|always|do not|don't)\b", re.IGNORECASE)
_QUOTATION = re.compile(r'"[^"]*"|“[^“”]*”|`[^`]*`')
_MAX_BLOCKS_TO_ANSWER = 4
_MAX_BLOCKS_IN_ANSWER = 8


def example_blocks(blocks: Sequence[TextBlock], text: str) -> set[TextBlock]:
    """The blocks that are examples. An instruction ends a run of examples, since rules often follow with no heading."""
    lines = [cues.plain(block.span.of(text)) for block in blocks]
    introducers = {block for block, line in zip(blocks, lines, strict=True) if _introduces(line)}
    turns = _dialogue_turns(lines)
    boundaries = _boundaries(text)
    found: set[TextBlock] = set()
    rules_after_examples: set[TextBlock] = set()
    is_in_run = just_introduced = after_dialogue = False
    for index, (block, line) in enumerate(zip(blocks, lines, strict=True)):
        if index and (block.headings, block.elements) != (blocks[index - 1].headings, blocks[index - 1].elements):
            is_in_run = just_introduced = after_dialogue = False
        title = _example_title(block)
        is_quoted = bool(_QUOTED.match(line))
        looks_like_example = (
            block.kind == "data" or is_quoted or block.marker.of(text).strip() == ">" or _TURN.match(line)
        )
        is_in_doubt = after_dialogue or bool(title and not _SURE_TITLE.search(title))
        follows_rule = block.parent in rules_after_examples or (
            not block.opens_paragraph and blocks[index - 1] in rules_after_examples
        )
        leaves_examples = not looks_like_example and (
            follows_rule or _leaves_examples(block, line, just_introduced, is_in_doubt)
        )
        if _is_tagged(block, line) or bisect_right(boundaries, block.span.start) % 2:
            is_example = True
        elif index in turns or _is_inline(line):
            is_example, is_in_run = True, block.kind == "text"
        elif leaves_examples:
            is_example = is_in_run = False
        elif block.kind == "item":
            is_in_run = is_in_run and not block.opens_paragraph and not _is_inline(lines[index - 1])
            is_example = (
                is_in_run or block.parent in found or bool(title or introducers.intersection(block.ancestors()))
            )
        else:
            goes_on = not block.opens_paragraph and not (index and _QUOTATION.fullmatch(lines[index - 1]))
            is_in_run = just_introduced or (is_in_run and bool(looks_like_example or goes_on))
            is_example = is_in_run or bool(title)
        if is_example:
            found.add(block)
        elif leaves_examples and block not in introducers and title:
            rules_after_examples.add(block)
        if index in turns:
            is_last = turns.isdisjoint(range(index + 1, index + _MAX_BLOCKS_IN_ANSWER))
            after_dialogue = is_last and not sentences.ENDS_IN_COLON.search(line)
        opens_turn = is_example and bool(_TURN.fullmatch(line))
        just_introduced = block.kind == "text" and (block in introducers or opens_turn)
    return found


def _is_inline(line: str) -> bool:
    return bool(_INLINE.match(line)) and not _BINDS.search(_QUOTATION.sub("", line))


def _introduces(line: str) -> bool:
    last_sentence = line[-200:].rpartition(". ")[2]
    return bool(
        sentences.ENDS_IN_COLON.search(last_sentence)
        and _INTRODUCTION.search(re.sub(r"\([^()]*\)", "", last_sentence))
        and not re.search(r"\b(?:rules|principles|guidelines|instructions)\b", last_sentence, re.IGNORECASE)
        and not re.search(r"examples of .*\b(?:must|refuse|decline|escalate)\b", last_sentence, re.IGNORECASE)
    )


def _is_title(title: str) -> bool:
    if "sample" in title.lower() and not _SURE_TITLE.search(title):
        return False
    return bool(_TITLE.search(title)) and not _ALSO_RULES.search(title)


def _example_title(block: TextBlock) -> str:
    """The title of the heading that puts the block in a section of examples, or an empty string."""
    for heading in reversed(block.headings):
        # A first heading such as "Example Corp assistant" names the prompt.
        if _is_title(heading.title) and not (heading.opens_prompt and len(heading.title.split()) > 2):
            return heading.title
        if _BACK_TO_RULES.search(heading.title):
            break
    return ""


def _is_tagged(block: TextBlock, line: str) -> bool:
    names = [element.name for element in block.elements if _is_title(element.name.replace("_", " "))]
    is_about_the_examples = names == ["examples"] and "example" in line.lower() and cues.instructs(line, strict=True)
    return bool(names) and not is_about_the_examples


def _leaves_examples(block: TextBlock, line: str, just_introduced: bool, is_in_doubt: bool) -> bool:
    if _ABSOLUTE.match(cues.main_clause(line)):
        return True
    if block.kind != "text":
        return is_in_doubt and cues.instructs(line, strict=True)
    if just_introduced:
        return False
    if sentences.ENDS_IN_COLON.search(line) and len(line) < 40:
        return bool(_BACK_TO_RULES.search(line)) or (is_in_doubt and cues.instructs(line, strict=True))
    if re.search(r"\b(?:I|I'm|I'll|me|my)\b", line):
        return False
    label = cues.LABEL.match(line)
    if label and not block.opens_paragraph and not cues.RULE_TOPIC.search(label[1]):
        return cues.has_modal(line)
    is_new_thought = is_in_doubt and block.opens_paragraph
    return is_new_thought or cues.instructs(line, strict=True) or bool(_ABOUT_THE_TASK.search(line))


def _dialogue_turns(lines: Sequence[str]) -> set[int]:
    """The indexes of the lines that form a question and its answer.

    A lone pair does not count if its second line describes an answer instead of showing one.
    """
    marks = [_TURN.match(line) for line in lines]
    roles = [mark.lastgroup if mark else None for mark in marks]
    said = [line[mark.end() :].strip() if mark else "" for line, mark in zip(lines, marks, strict=True)]
    is_repeated = roles.count("answers") > 1 or roles.count("returned") > 1
    turns: set[int] = set()
    for index, role in enumerate(roles):
        if role == "asks" or (role == "given" and (is_repeated or _QUOTED.match(said[index]))):
            following = range(index + 1, min(index + 1 + _MAX_BLOCKS_TO_ANSWER, len(roles)))
            answer = next((later for later in following if roles[later] in ("answers", "returned")), None)
            if answer and (is_repeated or said[index].endswith("?") or not _describes_an_answer(said[answer])):
                turns.update((index, answer))
    return turns


def _describes_an_answer(text: str) -> bool:
    return text.count(" ") > 1 and (text[0].islower() or cues.is_imperative(text, strict=True))


def _boundaries(text: str) -> list[int]:
    """The offsets of "BEGIN EXAMPLES" and "END EXAMPLES" lines, in pairs."""
    offsets: list[int] = []
    start = None
    for line in re.finditer(r"^.{9,40}$", text, re.MULTILINE):
        if boundary := _BOUNDARY.match(line[0]):
            if boundary[1]:
                start = line.start()
            elif start is not None:
                offsets += (start, line.end())
                start = None
    return offsets
