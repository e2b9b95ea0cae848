"""Hash what a test depends on, so that evidence is reused only while none of it has changed."""
