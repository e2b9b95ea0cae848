"""Find the rules and their links. Runs no eval."""

from causeval.model.report import Report
from causeval.pipeline.assemble import finish
from causeval.pipeline.models import Models
from causeval.pipeline.survey import survey
from causeval.pipeline.workspace import Workspace


def scan(workspace: Workspace) -> Report:
    models = Models(workspace)
    analyst = models.analyst
    workspace.store.prepare()
    return finish(workspace, models, survey(workspace, analyst))
