"""The jobs and steps that look back: at the lock, at a commit or at a stored report."""
