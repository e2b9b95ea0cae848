"""Hash what a test is made of, so that evidence is reused only while that is unchanged."""
