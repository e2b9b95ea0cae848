"""Which rules a verification tests."""

import logging
from dataclasses import dataclass

from causeval.errors import UsageError
from causeval.model.base import Notice
from causeval.model.report import Shard
from causeval.model.rules import Rule, RuleFinder
from causeval.model.runner import Runner
from causeval.model.snapshot import Snapshot
from causeval.pipeline.past.changed_since import changed_since
from causeval.pipeline.past.history import since_commit
from causeval.pipeline.project import Project
from causeval.pipeline.rule_ids import shifted_ids
from causeval.pipeline.shards import Share
from causeval.project.options import Options, as_list
from causeval.providers.analyst import Analyst

log = logging.getLogger("causeval")

_SHARDS_MAY_DIFFER = (
    "This shard asked the analysis model itself, and merge refuses shards that found different rules. "
    "Use --offline, or give each shard the .causeval/cache of one `causeval scan`."
)


@dataclass(frozen=True)
class Selection:
    rules: list[Rule]
    """The rules that this run tests."""
    all_shards: list[Rule]
    """The rules that all the shards test together."""
    share: Share | None
    warnings: list[Notice]

    def shard(self, project: Project, runner: Runner, analyst: Analyst | None, has_baseline: bool) -> Shard | None:
        if self.share is None:
            return None
        if analyst and analyst.meter.usage.requests:
            log.warning(_SHARDS_MAY_DIFFER)
        return self.share.describe(project.config, self.all_shards, runner.identity, has_baseline)

    @property
    def in_other_shards(self) -> set[str] | None:
        """The ids of the rules that the other shards test, if this run is a shard."""
        return {rule.id for rule in self.all_shards} - {rule.id for rule in self.rules} if self.share else None


def select_rules(
    project: Project, snapshot: Snapshot, options: Options, analyst: Analyst | None = None, lenient: bool = False
) -> Selection:
    """The rules that --rule, --changed-since and --shard all leave in. `lenient` lets an unknown --rule pass."""
    share = None if options.shard is None else Share.parse(options.shard)
    wanted = {rule.id for rule in snapshot.rules if not rule.ignored}
    warnings: list[Notice] = []
    try:
        finder = RuleFinder(snapshot.rules)
        named = as_list(options.rules)
        wanted &= {rule.id for reference in named for rule in finder.require_all(reference)} or wanted
        warnings += shifted_ids(named, snapshot.rules, project.store.rule_ids) if named else ()
    except UsageError:
        if not lenient:
            raise
    if options.changed_since:
        changed, since = changed_since(
            since_commit(options.changed_since, project, snapshot, options, analyst), project
        )
        warnings += since
        wanted &= changed
    selected = [rule for rule in snapshot.rules if rule.id in wanted]
    return Selection(share.take(selected) if share else selected, selected, share, warnings)
