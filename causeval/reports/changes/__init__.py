"""Render what a change did to the rules and to their protection."""
