"""Add gaps and drafts to a report."""

from causeval.model.report import Report
from causeval.pipeline.models import Models
from causeval.pipeline.workspace import Workspace


def annotate(workspace: Workspace, models: Models, report: Report) -> Report:
    return report
