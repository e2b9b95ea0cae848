"""A promptfoo test that goes on from earlier ones is run with them."""

import pytest

from causeval.pipeline.opening import open_project
from causeval.project.options import Options
from tests.support.promptfoo import needs_promptfoo

CONFIG = "promptfooconfig.yaml"


@pytest.mark.slow
@needs_promptfoo
def test_a_picked_test_gets_its_conversation_and_the_stored_outputs(project):
    def turn(name, conversation, **more):
        return {"description": name, "vars": {"q": name}, "metadata": {"conversationId": conversation}, **more}

    checks = [{"type": "contains", "value": text} for text in ("earlier: Never lie. opens", "kept: Never lie. stores")]
    tests = [
        turn("opens", "a"),
        turn("apart", "b"),
        turn("stores", "c", options={"storeOutputAs": "kept"}),
        turn("goes on", "a", **{"assert": checks}),
    ]
    project.write(
        "prompt.md", "Never lie. {{q}} {% for t in _conversation %}earlier: {{t.output}}{% endfor %} kept: {{kept}}"
    )
    project.write(CONFIG, {"prompts": ["file://prompt.md"], "providers": ["echo"], "tests": tests})
    options = Options(promptfoo=CONFIG)
    opened = open_project(options)
    runner = opened.adapter.make_runner(opened.for_adapter, opened.suite, None)
    outcomes = runner.run(opened.texts, ["goes on"], 1)
    runner.close()
    assert {outcome.eval_id: outcome.status for outcome in outcomes} == dict.fromkeys(
        ["goes on", "opens", "stores"], "pass"
    )
    assert sorted(runner.executes(["goes on"])) == ["goes on", "opens", "stores"]
