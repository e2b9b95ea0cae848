"""Extract and map: the two stages that every job starts with."""

import logging
from dataclasses import dataclass, replace

from causeval.extractor.extract import Extraction, extract
from causeval.extractor.overrides import apply_overrides
from causeval.mapper.links import link
from causeval.model.base import Notice
from causeval.model.rules import Link
from causeval.pipeline.workspace import Workspace
from causeval.providers.analyst import Analyst

log = logging.getLogger("causeval")


@dataclass(frozen=True)
class Survey:
    extraction: Extraction
    links: list[Link]
    analyst: Analyst | None


def survey(workspace: Workspace, analyst: Analyst | None) -> Survey:
    if analyst:
        log.info("Reading the rules with %s", analyst.asker.client.provider.model)
    extraction = extract(workspace.files, analyst)
    rules, override_notices = apply_overrides(extraction.rules, workspace.config.overrides)
    links, link_notices = link(rules, workspace.suite.evals, workspace.config, analyst)
    workspace.notices += override_notices + link_notices
    if not rules:
        message = "No rule was found. Headings, code fences and examples are not read as rules."
        workspace.notices.append(Notice(code="no-rules", message=message))
    return Survey(replace(extraction, rules=rules), links, analyst)
