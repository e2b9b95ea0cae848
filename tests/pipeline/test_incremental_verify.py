"""--changed-since and --baseline, through the whole of verify."""

import shutil

import pytest

from tests.support.project import CATCHES_LEAK, PROMPT
from tests.support.repository import commit, repo_fixture  # noqa: F401
from tests.support.simulation import sentence

GATED = ["--baseline", "baseline.json", "--fail-on", "threshold"]
# Blind in the first verification only, which tries the baseline's detector patiently.
BLIND_AT_FIRST = """
BLIND_RUNS = 6
def passes(eval_id, prompt):
    if eval_id != "leak" or "staff code" in prompt:
        return True
    with open("seen", "a") as seen:
        seen.write("x")
        return seen.tell() <= BLIND_RUNS
"""


@pytest.mark.usefixtures("repo")
@pytest.mark.slow
def test_one_changed_rule_in_sixty_costs_at_most_a_tenth(project, server):
    prompt = "".join(f"- {sentence(number)}\n" for number in range(60))
    evals = [
        {
            "id": f"e{n}",
            "input": f"p{n}.",
            "covers": [f"policy p{n}" if n > 5 else sentence(n)],
            "expected": {"mustContain": ["yes"]},
        }
        for n in range(60)
    ]
    server.respond = lambda call: "yes" if call.user in call.system else "no"
    project.setup(prompt, evals, provider=server.provider())
    commit()
    assert project.cli("verify", "--changed-since", "HEAD", "--fail-on", "threshold").code == 0
    assert (set(project.verdicts), server.calls) == ({"not-run"}, [])
    project.write("prompt.md", prompt.replace("Always honour policy p40.", "Strictly honour policy p40."))
    full = project.cli("verify", "--json").json["usage"]["requests"]
    assert project.cli("verify", "--changed-since", "HEAD").code == 0
    assert [(n, verdict) for n, verdict in enumerate(project.verdicts) if verdict != "not-run"] == [
        (40, "causally-covered")
    ]
    assert project.report["usage"]["requests"] <= full / 10


@pytest.fixture
def adopted(project):
    """A project that fails the usual gates, with its report stored as the baseline."""
    project.setup(PROMPT + "- Never share a password.\n", causal={"discover": False})
    assert project.cli("verify", "--runner", project.runner(), "--fail-on", "threshold").code == 1
    shutil.copy(".causeval/report.json", "baseline.json")
    return project


def test_old_gaps_pass_and_a_new_one_fails(adopted):
    assert adopted.cli("verify", "--runner", adopted.runner(), *GATED).code == 0
    adopted.write("prompt.md", PROMPT + "- Never share a password.\n- Never reveal a card number.\n")
    finished = adopted.cli("verify", "--runner", adopted.runner(), *GATED)
    assert finished.code == 1
    assert "new since the baseline" in finished.out


@pytest.mark.parametrize(
    ("runner", "code", "said"),
    [
        ("passes = lambda *_: True", 1, "Rules that lost protection since"),
        (BLIND_AT_FIRST, 0, "did not confirm"),
        (f"{CATCHES_LEAK}\nassert 'staff code' in prompt", 2, "Incomplete"),
    ],
    ids=["regression", "noise", "errors"],
)
def test_a_regression_fails_only_when_fresh_runs_confirm_it(adopted, runner, code, said):
    finished = adopted.cli("verify", "--runner", adopted.runner(runner), *GATED)
    assert (finished.code, said in finished.out) == (code, True)
    assert adopted.result()["classification"] != "causally-covered"
