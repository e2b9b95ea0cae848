"""Read the answers of the runs, and say what each rule does to them. This never changes a verdict."""
