"""Split prompts into clauses with exact spans, and decide which are rules."""
