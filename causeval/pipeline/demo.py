"""Verify the bundled application, whose model is served from its recordings."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from causeval.model.report import Report
from causeval.project.config import load_config
from causeval.providers.client import Client
from causeval.providers.roles import ModelFlags, Models
from causeval.providers.serving import serving

_URL_VARIABLE = "LARKSPUR_MODEL_URL"


@contextmanager
def model_of(folder: Path, provider: str | None = None) -> Iterator[Client]:
    """Serve the model that the application's config names, and point the application at it."""
    model = Models(load_config(folder), ModelFlags(provider)).under_test
    with serving(model.provider) as url:
        os.environ[_URL_VARIABLE] = url
        try:
            yield model
        finally:
            del os.environ[_URL_VARIABLE]


def with_its_model(report: Report, model: Client) -> Report:
    """Name the demo's model in the report, and say whether it was replayed, which the relay cannot know."""
    facts = {
        "provider": model.settings.type,
        "model": model.provider.model,
        "replayed": model.settings.type == "fixture",
    }
    return report.model_copy(update={"run": report.run.model_copy(update=facts)})
