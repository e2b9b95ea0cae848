"""Sum up results and render them."""
