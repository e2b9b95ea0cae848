"""Link each rule to the evals that could notice its loss."""
