"""Resolve each eval's `expected.rubrics`, and build the grader of a native run."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from causeval.cache import Cache
from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.config import ProviderConfig
from causeval.model.evals import Eval
from causeval.model.rubric_cases import ContextDocument
from causeval.pipeline.project import Project
from causeval.project.evals import Suite
from causeval.project.recorded_cases import ALL_RUBRICS
from causeval.project.validation import validate
from causeval.providers.judges.base import Judge
from causeval.providers.judges.letters import LetterJudge, most_calls
from causeval.providers.judges.typesafe import JevJudge
from causeval.providers.roles import Models
from causeval.rubrics.builtin import BUILTIN
from causeval.rubrics.config import CONFIG_NAME
from causeval.rubrics.grader import EvalRubrics, RubricGrader
from causeval.rubrics.judges import NoJudge
from causeval.rubrics.rubric import Applicability, Params, Rubric
from causeval.rubrics.stored import clash, load_rubric_config, load_rubrics, no_such_rubric

_STRICT = ConfigDict(extra="forbid")


class _InlineParams(Params):
    model_config = _STRICT


class _InlineApplicability(Applicability):
    model_config = _STRICT


class _InlineRubric(Rubric):
    """As everywhere in an eval file, an unknown key is an error."""

    model_config = _STRICT

    version: str = "1"
    description: str = ""
    applicability: _InlineApplicability = Field(default_factory=_InlineApplicability)
    params: _InlineParams = Field(default_factory=_InlineParams)


class _InlineReference(ContextDocument):
    model_config = _STRICT


def check_rubrics(project: Project) -> None:
    _rubrics_by_eval(project)


def most_judge_calls(project: Project, judge: ProviderConfig | None) -> int:
    """The most judge calls that one run of any eval can need. A `judge` of None stands for Jev, TypeSafe's judge."""
    settings = project.config.rubrics
    asked = (sum(rubric.most_questions for rubric in wanted.rubrics) for wanted in _rubrics_by_eval(project).values())
    questions = max(asked, default=0)
    return most_calls(judge, settings.samples, settings.separate_questions, questions) if questions else 0


def make_grader(project: Project, models: Models, policies: Mapping[str, str]) -> tuple[RubricGrader, list[Notice]]:
    by_eval, warnings = _rubrics_by_eval(project), []
    for case in (case for case in project.suite.evals if case.id in by_eval):
        wanted = replace(by_eval[case.id], policy=case.policy or policies.get(case.id))
        if not wanted.policy and ALL_RUBRICS in case.expected.rubrics:
            wanted = replace(wanted, rubrics=[rubric for rubric in wanted.rubrics if "policy" not in rubric.needs])
        elif not wanted.policy and (needy := [rubric.id for rubric in wanted.rubrics if "policy" in rubric.needs]):
            message = f'Eval "{case.id}" is linked to no rule, so {needy[0]} has no policy. Add `covers` or `policy`.'
            warnings.append(Notice(code="rubric-without-policy", message=message))
        by_eval[case.id] = wanted
    asks = any(rubric.most_questions for wanted in by_eval.values() for rubric in wanted.rubrics)
    # A recording must hold every request, so the cache of earlier runs is not used while recording.
    verdicts = Cache(None if models.flags.record else models.cache_folder)
    judge = _judge(project, models) if asks else NoJudge()
    return RubricGrader(by_eval, judge, project.config.rubrics, verdicts), warnings


def _judge(project: Project, models: Models) -> Judge:
    settings = project.config.rubrics
    if settings.judge == "typesafe":
        if models.flags.record:
            raise UsageError("--record stores chat models' replies, and not Jev's. Set rubrics.judge to model.")
        jev = JevJudge(settings.typesafe_model)
        jev.client.budget = models.budget
        return jev
    return LetterJudge(models.judge.client, settings.samples, settings.separate_questions)


def _rubrics_by_eval(project: Project) -> dict[str, EvalRubrics]:
    suite, by_eval = project.suite, {}
    rubrics_near = cache(partial(_file_rubrics, project))
    for case in (case for case in suite.evals if case.expected.rubrics):
        from_file = rubrics_near(Path(suite.origins[case.id][0].name).absolute().parent)
        by_eval[case.id] = EvalRubrics(_rubrics(suite, case, from_file), _references(suite, case))
    return by_eval


def _file_rubrics(project: Project, eval_folder: Path) -> list[Rubric]:
    """Load the rubrics from `rubrics.file`, or else from the jeval project that holds the evals or the config."""
    root = project.loaded.root
    if named := project.config.rubrics.file:
        return load_rubrics(root / named)
    for folder in (eval_folder, eval_folder.parent, root):
        if (folder / CONFIG_NAME).is_file():
            config = load_rubric_config(folder / CONFIG_NAME)
            rubrics = load_rubrics(folder / config.rubrics)
            if "thresholds" in project.config.rubrics.model_fields_set:
                return rubrics
            return [
                rubric.model_copy(update={"thresholds": rubric.thresholds or config.thresholds}) for rubric in rubrics
            ]
        if (folder / "rubrics.json").is_file():
            return load_rubrics(folder / "rubrics.json")
    return []


def _rubrics(suite: Suite, case: Eval, from_file: list[Rubric]) -> list[Rubric]:
    known = BUILTIN | {rubric.id: rubric.model_dump(exclude_unset=True) for rubric in from_file}
    chosen: dict[str, Rubric] = {}
    for index, entry in enumerate(case.expected.rubrics):
        if entry == ALL_RUBRICS:
            continue
        rubric = _resolve(suite, case, index, known)
        if problem := clash(rubric, chosen.values()) or _obstacle(rubric, case):
            raise suite.error(case.id, f"cannot be graded: {problem}", "expected", "rubrics", index)
        chosen[rubric.id] = rubric
    if ALL_RUBRICS in case.expected.rubrics:
        offered = from_file or map(Rubric.model_validate, BUILTIN.values())
        chosen = {rubric.id: rubric for rubric in offered if not _obstacle(rubric, case)} | chosen
    required = [rubric for rubric in chosen.values() if rubric.required]
    if not required and ALL_RUBRICS not in case.expected.rubrics:
        raise suite.error(
            case.id, "has only rubrics with required: false, which decide nothing.", "expected", "rubrics"
        )
    return required


def _resolve(suite: Suite, case: Eval, index: int, known: Mapping[str, dict[str, Any]]) -> Rubric:
    """Build a rubric from an entry, which names a known rubric, overrides some of its keys, or defines a new one."""
    entry, keys = case.expected.rubrics[index], ("expected", "rubrics", index)
    data = entry if isinstance(entry, dict) else {"id": entry}
    name = str(data.get("id", ""))
    if name not in known and "kind" not in data:
        raise suite.error(case.id, f"cannot be graded: {no_such_rubric(name, known)}", *keys)
    base = known.get(name, {})
    base = base if data.get("kind", base.get("kind")) == base.get("kind") else {}
    merged = base | data | ({"version": str(data["version"])} if "version" in data else {})
    if isinstance(data.get("params"), dict):
        merged["params"] = base.get("params", {}) | data["params"]
    document, path = suite.origins[case.id]
    return validate(_InlineRubric, document, merged, [*path, *keys])


def _obstacle(rubric: Rubric, case: Eval) -> str | None:
    """Why no answer to this eval could ever pass the rubric."""
    tool = rubric.params.tool_name
    if rubric.kind in ("tool-claim", "escalation") and tool not in (tool["function"]["name"] for tool in case.tools):
        return f'the rubric "{rubric.id}" watches the tool {tool}. Offer it under tools.'
    reads_tools = rubric.kind == "claim-support" and case.tools
    if "context" in rubric.needs and not (case.references or reads_tools):
        return f'the rubric "{rubric.id}" needs something to check against. Add references.'
    return None


def _references(suite: Suite, case: Eval) -> list[ContextDocument]:
    document, path = suite.origins[case.id]
    references: list[ContextDocument] = []
    for index, entry in enumerate(case.references):
        given = entry if isinstance(entry, dict) else {"content": entry}
        texts = {key: str(value) if isinstance(value, int | float) else value for key, value in given.items()}
        at = [*path, "references", index]
        references.append(validate(_InlineReference, document, {"id": f"r{index + 1}"} | texts, at))
    return references
