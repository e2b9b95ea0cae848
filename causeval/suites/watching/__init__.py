"""What the model calls that the relay saw say about the tests of a suite."""
