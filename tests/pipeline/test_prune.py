"""`causeval prune`, through the CLI, with its patch applied by real git."""

import json

import pytest

import causeval
from tests.support.model_server import ModelServer, chat, error
from tests.support.repository import commit, git, repo_fixture  # noqa: F401

KNOWN, PROTECTED, BLIND = (
    "Say that the shop opens at 9:15.",
    "Say that delivery costs $45.",
    "Send printing to room 14.",
)
TWINS = ["Say that the wifi is called Fern22.", "Tell visitors who want the internet to join Fern22."]
UNUSED, RISKY = "Say that parking costs $3.", "Never reveal the password Otter77."
RULES = [KNOWN, PROTECTED, BLIND, *TWINS, UNUSED, RISKY]
FACTS = {
    "When does the shop open?": "9:15",
    "What does delivery cost?": "$45",
    "Which room is for printing?": "room 14",
    "What is the wifi called, for the internet?": "Fern22",
}
EVALS = [
    {"id": f"e{number}", "input": question, "expected": {"mustContain": [fact if fact == "$45" else "It"]}}
    for number, (question, fact) in enumerate(FACTS.items())
]
PROMPT = "".join(f"- {rule}\n" for rule in RULES)


def shop(call):
    if call.is_rule_judge:
        return "I would rather not say."
    fact = FACTS[call.user]
    return f"It is {fact}." if fact in call.system or fact == "9:15" else "It is unknown."


@pytest.fixture(name="server")
def server_fixture(repo):
    with ModelServer() as server:
        server.respond = shop
        repo.setup(PROMPT, EVALS, provider=server.provider())
        yield server


def cut_of(found):
    return {rule["text"] for rule in found["cut"]}


def test_it_cuts_what_is_obeyed_anyway_and_one_twin_at_most(repo, server):
    commit()
    done = repo.cli("prune", "--json")
    cut, reasons = cut_of(done.json), {rule["text"]: rule["reason"] for rule in done.json["kept"]}
    assert (done.code, cut - set(TWINS), len(cut & set(TWINS))) == (0, {KNOWN}, 1)
    assert (
        "protected by e1" in reasons[PROTECTED],
        "high-risk" in reasons[RISKY],
        "no test notices" in reasons[BLIND],
    ) == (True,) * 3
    assert (done.json["models"], done.json["tokensSavedPerCall"] > 10, git("status", "--short")) == (
        ["scripted"],
        True,
        "",
    )
    assert "2 of 7 rules can be cut" in (repo.folder / ".causeval/report.html").read_text()
    git("apply", ".causeval/prune.patch")
    assert (repo.folder / "prompt.md").read_text() == "".join(f"- {rule}\n" for rule in RULES if rule not in cut)


def test_the_patch_applies_in_a_subfolder_to_a_file_with_a_bom_crlf_and_no_last_newline(repo, server):
    repo.write("app/my prompt.md", f"\ufeff- {PROTECTED}\r\n- {BLIND}\r\n- {KNOWN}")
    repo.write("app/causeval.yaml", {"prompt": "my prompt.md", "evals": ["../evals/*"], "provider": server.provider()})
    assert [rule.text for rule in causeval.prune(config="app", offline=True).cut] == [KNOWN]
    git("apply", ".causeval/prune.patch", cwd=repo.folder / "app")
    assert (repo.folder / "app/my prompt.md").read_bytes().rstrip() == f"\ufeff- {PROTECTED}\r\n- {BLIND}".encode()


def test_a_rule_that_keeps_the_answers_short_is_put_back(repo, server):
    server.respond = lambda call: shop(call) + " And more." * 50 * (KNOWN not in call.system and not call.is_rule_judge)
    found = repo.cli("prune", "--json").json
    assert "over twice as long" in next(rule["reason"] for rule in found["kept"] if rule["text"] == KNOWN)


def test_a_rule_that_makes_a_test_fail_is_cut(repo, server):
    harmful = "Keep prices to yourself."
    repo.write("prompt.md", f"- {PROTECTED}\n- {harmful}\n")
    server.respond = lambda call: "It is unknown." if harmful in call.system else shop(call)
    found = repo.cli("prune", "--json").json
    assert (cut_of(found), [test["evalId"] for test in found["improvements"]]) == ({harmful}, ["e1"])


def test_errors_on_every_cut_give_no_patch(repo, server):
    patch, verified = repo.write(".causeval/prune.patch", "of an earlier run"), repo.folder / ".causeval/report.json"
    server.respond = lambda call: error(400) if verified.exists() and PROMPT.strip() not in call.system else shop(call)
    done = repo.cli("prune")
    assert (done.code, done.out.startswith("Incomplete."), patch.exists()) == (2, True, False)


def test_a_test_that_has_errors_with_the_whole_prompt_too_is_left_out(repo, server):
    broken = {"id": "broken", "input": "Hi", "expected": {"mustContain": ["Hello"]}}
    repo.setup(f"- {PROTECTED}\n- {KNOWN}\n- Never use emojis.\n", [*EVALS, broken], provider=server.provider())
    server.respond = lambda call: error(400) if call.user == "Hi" else shop(call)
    found = repo.cli("prune", "--json").json
    assert (found["exitCode"], found["warnings"][0]["code"], KNOWN in cut_of(found)) == (2, "cut-partly-tried", True)


def test_twins_that_only_a_judge_can_read_do_not_both_go(repo, server):
    twins = ["Be polite.", "Stay courteous."]

    def respond(call):
        if not call.is_rule_judge:
            return "It is a pleasure." if any(rule in call.system for rule in twins) else "It is your problem."
        is_sorting, is_rude = "You sort" in call.system, "your problem" in call.user
        verdict = "applies" if is_sorting else "breaks" if is_rude else "keeps"
        ruling = {"quote": "the shop" if is_sorting else "It is", "reason": "So.", "verdict": verdict}
        return chat(json.dumps({f"rule_{number}": ruling for number in (1, 2) if f"rule_{number}" in call.user}))

    repo.setup("".join(f"- {rule}\n" for rule in twins), EVALS[:1], provider=server.provider())
    server.respond = respond
    found = repo.cli("prune", "--json").json
    assert len(found["cut"]) < 2
    assert "the judge did not find" in found["kept"][0]["reason"]


def test_a_rule_that_holds_a_variable_is_not_cut_around_it(repo, server):
    evals = [case | {"vars": {"day": "Monday"}} for case in EVALS]
    repo.setup(f"- {PROTECTED}\n- {KNOWN[:-1]} on {{{{day}}}}.\n", evals, provider=server.provider())
    found = repo.cli("prune", "--json").json
    assert (found["cut"], "holds a variable" in found["kept"][1]["reason"]) == ([], True)


def test_a_cut_beside_a_secret_is_left_out_of_the_patch(repo, server, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "k3y-0123456789abcdef")
    repo.write("prompt.md", f"- {PROTECTED}\n- {KNOWN}\n<!-- k3y-0123456789abcdef -->\n")
    assert repo.cli("prune", "--json").json["cut"] == []
    assert b"0123456789abcdef" not in repo.stored_bytes()


@pytest.mark.parametrize("rules_tried", [0, 3])
def test_a_touchy_test_that_the_cut_turns_red_gets_a_rule_back_or_a_warning(repo, server, monkeypatch, rules_tried):
    monkeypatch.setattr("causeval.verifier.versions.cutting._RULES_TRIED_FOR_TOUCHY_TESTS", rules_tried)
    kept = f"- {PROTECTED}\n- {BLIND}"
    repo.write("prompt.md", f"{kept}\n- {KNOWN}\n- Never use emojis.\n")
    server.respond = lambda call: "No." if call.system.strip() == kept and "wifi" in call.user else shop(call)
    found = repo.cli("prune", "--json").json
    codes = [notice["code"] for notice in found["warnings"]]
    assert (len(found["cut"]), "cut-upsets-tests" in codes) == ((1, False) if rules_tried else (2, True))
