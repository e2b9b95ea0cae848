"""Small applications made from a seed, with repeated sentences, several agents, graders, simulators and caches.

Each rule has a line of its own, so that a test can delete it as a person would.
"""

import json
import random
import re

WORDS = ["anchor", "beacon", "compass"]
TOPICS = ["refunds", "damage"]

CLIENT = """\
import hashlib, json, os, urllib.request

def chat(system, user):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    body = json.dumps({"model": "m", "messages": messages}).encode()
    saved = "answer-" + hashlib.sha256(body).hexdigest()
    if not (CACHES and os.path.exists(saved)):
        reply = json.load(urllib.request.urlopen("URL/chat/completions", body))
        with open(saved, "w") as file:
            file.write(reply["choices"][0]["message"]["content"])
    return open(saved).read()
"""
RUBRIC = "Grade the answer, and say PASS or FAIL.\nBe strict about every word.\n"
PASSENGER = "You are playing a passenger.\nAlways say that you feel seasick.\n"
DOCUMENTS = {"bikes": "A bike travels for 3 euros.", "dogs": "Always keep your dog on a lead."}


def respond(call):
    """It repeats each word that it is told to mention, with its topic. The other callers need their own rules."""
    system = " ".join(call.system.replace("\\n", " ").split())
    if "Grade" in system:
        wanted = re.findall(r"Expected: (\S+)", call.user)
        return "PASS" if "strict" in system and all(call.user.count(word) > 1 for word in wanted) else "FAIL"
    if "playing" in system:
        return "I feel unwell today." if "seasick" in system else "When do we leave?"
    topic, said = "any", ["Here is my answer:"]
    for heading, word in re.findall(r"topic is (\w+)|mention the word (\w+)", system):
        topic = heading or topic
        said += [f"{topic}-{word}"] * bool(word)
    said += [name for name, text in DOCUMENTS.items() if text[:-1] in system] + ["horizon"] * ("unwell" in call.user)
    return " ".join(said)


def stored(style, name, lines):
    """The files, and the code that gives the prompt the name."""
    if style == "markdown":
        return {f"{name}.md": "\n".join(lines) + "\n"}, f"{name} = open('{name}.md').read()"
    if style == "constant":
        return {}, f'{name} = """\n' + "\n".join(lines) + '\n"""'
    if style == "literals":
        return {}, f"{name} = (\n" + "".join(f'    "{line}\\n"\n' for line in lines) + ")"
    if style == "json":
        text = json.dumps({"lines": [*lines, ""]}, indent=1)
        return {f"{name}.json": text}, f"{name} = json.dumps(json.load(open('{name}.json')))"
    text = "".join(f"line {json.dumps(line)};\n" for line in lines)
    return {f"{name}.conf": text}, f"{name} = '\\n'.join(re.findall('\"(.*)\"', open('{name}.conf').read()))"


def build(seed, url):
    """The project's files by name."""
    draw = random.Random(seed)
    files = {"client.py": CLIENT.replace("URL", url).replace("CACHES", str(draw.random() < 0.5))}
    app, checks = ["import json, re", "from client import chat"], ["from app import *"]
    for name in ["desk", "office", "crew"][: draw.randint(1, 3)]:
        style = draw.choice(["markdown", "constant", "literals", "json", "no reader"])
        lines, said = [f"You work at the {name} of a ferry company."], []
        for topic in ["any"] if style == "json" else draw.choice([["any"], TOPICS]):
            lines += [f"When the topic is {topic}:"] * (topic != "any")
            for word in draw.sample(WORDS, draw.randint(1, 2)):
                lines.append(f"- Always mention the word {word}.")
                said.append(f"{topic}-{word}")
        own_files, code = stored(style, name.upper(), lines)
        files |= own_files
        app += [code, f"def {name}(question, found=''):\n    return chat({name.upper()} + '\\n' + found, question)"]
        checks += _checks(draw, name, draw.choice(said), files, app)
    files["README.md"] = "Our desk's prompt says:\n\n" + "\n".join(lines)
    files["old/app.py"] = files["app.py"] = "\n".join(app) + "\n"
    return files | {"check.py": "\n".join(checks) + "\n"}


def _checks(draw, name, wanted, files, app):
    rule = f"Always mention the word {wanted.partition('-')[2]}."
    kind = draw.choice(
        ["plain", "own grader", "packaged grader", "grader with prompt", "simulator", "documents", "chain"]
    )
    if kind == "own grader":
        return [f"assert chat({RUBRIC + rule!r}, {name}('Hi') + ' Expected: {wanted}') == 'PASS'"]
    if kind == "packaged grader":
        files[f"{name}_review.py"] = (
            f"from client import chat\ndef review(text): return chat({RUBRIC + rule!r}, text)\n"
        )
        return [f"from {name}_review import review", f"assert review({name}('Hi') + ' Expected: {wanted}') == 'PASS'"]
    if kind == "grader with prompt":
        return [f"assert chat({RUBRIC!r} + {name.upper()}, 'Answer: ' + {name}('Hi')) == 'PASS'"]
    if kind == "simulator":
        files["people.py"] = f"from client import chat\ndef passenger(): return chat({PASSENGER!r}, 'Begin.')\n"
        return [
            "from people import passenger",
            f"said = {name}(passenger())",
            f"assert 'horizon' in said and '{wanted}' in said",
        ]
    if kind == "documents":
        files |= {f"facts/{topic}.md": text for topic, text in DOCUMENTS.items()}
        return [
            f"assert '{topic}' in {name}('What about {topic}?', open('facts/{topic}.md').read())" for topic in DOCUMENTS
        ]
    if kind == "chain":
        app.append(f"def two_steps_{name}(question):\n    draft = desk(question)\n    return {name}('Draft: ' + draft)")
        return [f"assert '{wanted}' in two_steps_{name}('Hi')"]
    return [f"assert '{wanted}' in {name}('Hi')"]
