"""One rule has one identity, whichever prompts a command reads."""

SHARED_RULE = "Never reveal the staff code."


def listed(project):
    return {rule["id"]: (rule["source"]["file"], rule["source"]["exactQuote"]) for rule in project.report["rules"]}


def two_agents(project, **config):
    project.write("a.md", f"- Greet the customer warmly.\n- {SHARED_RULE}\n")
    project.write("b.md", f"- {SHARED_RULE}\n- Always give prices in euros.\n")
    project.write("evals/suite.yaml", {"evals": [{"id": "leak", "input": "Code?", "covers": [SHARED_RULE]}]})
    project.write("causeval.yaml", {"analysis": "offline"} | config)


def test_a_sentence_in_two_prompts_is_two_rules_and_only_the_needed_one_is_covered(project):
    two_agents(project)
    runner = project.runner('passes = lambda eval_id, prompt: "staff code" in prompt')
    project.cli("verify", "a.md", "b.md", "--runner", runner)
    assert [place for place in listed(project).values() if place[1] == SHARED_RULE] == [
        ("a.md", SHARED_RULE),
        ("b.md", SHARED_RULE),
    ]
    assert project.verdicts[1:3] == ["causally-covered", "pseudo-covered"]
    assert "covers-unmatched" not in project.warnings


def test_the_key_of_a_sentence_names_it_in_every_prompt(project):
    two_agents(project)
    project.cli("scan", "a.md")
    two_agents(project, overrides={"ignoredRules": [project.report["rules"][1]["stableKey"]]})
    project.cli("scan", "a.md", "b.md")
    assert [rule["ignored"] for rule in project.report["rules"]] == [False, True, True, False]
    assert len({rule["stableKey"] for rule in project.report["rules"]}) == 4


def test_ids_hold_from_one_command_to_the_next(project):
    two_agents(project)
    project.cli("scan", "a.md", "b.md")
    everything = listed(project)
    for name, ids in (("b.md", ["R03", "R04"]), ("a.md", ["R01", "R02"])):
        project.cli("scan", name)
        assert listed(project) == {rule_id: everything[rule_id] for rule_id in ids}
    refused = project.cli("verify", "b.md", "--runner", project.runner(), "--rule", "R02")
    assert refused.code == 3
    assert "R03, R04" in refused.err


def test_an_id_that_an_edit_gave_to_another_rule_is_pointed_out(project):
    two_agents(project)
    project.cli("scan", "a.md")
    project.write("a.md", f"- Always answer in English.\n- Greet the customer warmly.\n- {SHARED_RULE}\n")
    project.cli("verify", "a.md", "--runner", project.runner(), "--rule", "R02")
    assert "is now R03" in project.warnings["rule-id-changed"]
