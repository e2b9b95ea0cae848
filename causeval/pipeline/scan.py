"""Find the rules and their links. Runs no eval."""

from pathlib import Path

from causeval.changes.protection import find_changes
from causeval.model.report import Report
from causeval.pipeline.assemble import assemble, publish
from causeval.pipeline.drafts.suggest import suggest
from causeval.pipeline.past.earlier import compare_with_earlier
from causeval.pipeline.past.lock_links import with_locked_links
from causeval.pipeline.past.lock_setup import READ_FROM_SOURCE
from causeval.pipeline.project import Project, open_models
from causeval.pipeline.snapshots import take_snapshot
from causeval.project.options import Options, as_list
from causeval.suites.adapters import tool_of
from causeval.suites.detecting.suites import find_suites


def scan(project: Project, options: Options) -> Report:
    models = open_models(project, options)
    analyst = models.analyst
    project.store.prepare()
    found = with_locked_links(take_snapshot(project, analyst), project, models)
    earlier = compare_with_earlier(project, found, options, None, analyst)
    report = assemble(project, models, found, options.fail_on, changes=find_changes(earlier) if earlier else None)
    named = [Path(name) for name in as_list(options.prompt)]
    has_no_suite = not project.suite.evals and not project.adapter
    shows_its_prompts = tool_of(options) in READ_FROM_SOURCE and options.fail_on != "threshold"
    if (has_no_suite or shows_its_prompts) and any(path.is_dir() for path in named):
        # Tests seldom stand in the same folder as the prompts, so the whole project is searched.
        root = project.loaded.root
        folders = dict.fromkeys(root if path.resolve().is_relative_to(root) else path for path in named)
        suites = [suite for folder in folders for suite in find_suites(folder)]
        warnings = [notice for notice in report.warnings if not (suites and notice.code == "no-evals")]
        report = report.model_copy(update={"suites": suites, "warnings": warnings})
    if options.suggest:
        report = suggest(project, models, report, found)
    return publish(project, found, report)
