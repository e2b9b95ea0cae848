"""The config's `rubrics` key."""

from causeval.model.base import Written


class RubricSettings(Written):
    pass
