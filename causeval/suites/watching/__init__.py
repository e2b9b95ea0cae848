"""Draw conclusions about a suite's tests from the model calls that the relay saw."""
