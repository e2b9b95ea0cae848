"""Work out which evidence in causeval.lock still holds, and what a verification writes back."""
