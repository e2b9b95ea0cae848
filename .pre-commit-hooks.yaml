- id: causeval-scan
  name: causeval scan
  description: Fail when too few rules of the system prompt have an eval linked. Calls no model.
  language: python
  entry: causeval scan --offline --quiet --fail-on threshold
  # Only the config knows which files are prompts and evals, and deleting an eval file matters too.
  always_run: true
  pass_filenames: false
