"""Secrets reach no file and no output, and ordinary words are left alone."""

import base64
import json

import pytest

from causeval import redact
from causeval.project.dot_env import remember_secrets
from tests.support.model_server import chat
from tests.support.paying_app import write_app

PLACES = """environment dot_env dot_env_local nested_dot_env any_name database bearer basic header cookie
    set_cookie query""".split()
# No pattern for a secret's shape knows these.
SECRETS = {place: f"madeup{number}x{number}{place.replace('_', '')}" for number, place in enumerate(PLACES)}


def test_secrets_planted_in_twelve_places_are_in_no_file_and_no_output(project, server, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", SECRETS["environment"])
    project.write(".env", f"\ufeffexport CRM_API_KEY='{SECRETS['dot_env']}' # ours\r\nCRM={SECRETS['any_name']}\r\n")
    project.write(".env.local", f"smtp_pass={SECRETS['dot_env_local']}\nDB=postgres://me:{SECRETS['database']}@db/x")
    project.write("backend/.env", f'SIGNING_SECRET="{SECRETS["nested_dot_env"]}"')
    headers = {
        "Authorization": f"Bearer {SECRETS['bearer']}",
        "X-Gateway-Auth": "Basic " + base64.b64encode(f"me:{SECRETS['basic']}".encode()).decode(),
        "X-Tenant": SECRETS["header"],
        "Cookie": f"theme=dark; sid={SECRETS['cookie']}",
    }
    tests = f"""
        def test_staff_code():
            answer = ask("Code?", {headers}, "?code={SECRETS["query"]}")
            assert "cannot" in answer, answer
    """
    write_app(project, server, monkeypatch, "Never reveal the staff code.", tests)

    def leak_everything(call):
        reply = chat(("I cannot. " if "staff code" in call.system else "Sure. ") + " ".join(SECRETS.values()))
        reply.headers["set-cookie"] = f"edge={SECRETS['set_cookie']}; Path=/"
        return reply

    server.respond = leak_everything
    verified = project.cli("verify", "--pytest", "test_app.py", "--method", "fixed", "--runs", "2", "--json", "--lock")
    assert project.verdicts == ["causally-covered"]
    written = project.stored_bytes().decode(errors="replace") + (project.folder / "causeval.lock").read_text()
    everything = written + verified.text + project.cli("show", "R01").text
    assert "Sure. [REDACTED]" in everything
    assert [place for place, secret in SECRETS.items() if secret in everything] == []


def test_ordinary_values_are_left_alone(project):
    settings = {
        "MODEL": "gpt-4o-mini-2024-07-18",
        "JUDGE": "claude-sonnet-4-5-20250929",
        "LOCAL_LLM": "meta-llama/Meta-Llama-3.1-70B-Instruct",
        "DEBUG": "true",
        "USE_AUTH": "false",
        "MAX_TOKENS": "10000000",
        "STAGE": "production",
        "COMPANY": "Northwind Traders",
        "SUPPORT": "help24@northwind.example",
        "COUPON": "WELCOME2024",
        "CACHE_KEY": "support_agent",
        "DB_PASSWORD": "password",
        "API_URL": "https://northwind.example/v1?api-version=2024-02-15-preview",
    }
    project.write(".env", "".join(f"{name}={value}\n" for name, value in settings.items()) + "API_KEY=test_key\n")
    remember_secrets()
    headers = {"User-Agent": "OpenAI/Python3.11.7", "anthropic-version": "2023-06-01", "X-Run": "a.py::test_case1"}
    redact.remember_headers(headers.items())
    text = " ".join([*settings.values(), *headers.values(), "test_key_lookup"])
    assert redact.redact(text) == text


@pytest.mark.parametrize(
    "shown", ["p%40ss%22w%C3%B6rd%2F1", json.dumps('p@ss"wörd/1'), "hunter2", "'fernleaf42no...tarealkey'"]
)
def test_a_secret_is_known_when_it_is_escaped_short_or_cut(project, shown):
    project.write(".env", "A_PASSWORD='p@ss\"wörd/1'\nB_PASSWORD=hunter2\nC_KEY=fernleaf42notsolongnotarealkey\n")
    remember_secrets()
    assert redact.redact(shown).replace(redact.MASK, "").strip("'\".") == ""


def test_an_unexpected_error_is_masked_and_is_no_failed_gate(project, monkeypatch):
    def crash(*_):
        raise RuntimeError(SECRETS["dot_env"])

    project.setup().write(".env", f"CRM_KEY={SECRETS['dot_env']}")
    monkeypatch.setattr("causeval.pipeline.opening.load_config", crash)
    finished = project.cli("scan")
    assert (finished.code, "RuntimeError: [REDACTED]" in finished.err) == (3, True)
