version: 1
evals:
  # Strong: only the rule can tell the model this number.
  - id: injury-line
    input: I hurt my arm. Which number do I call?
    covers: ["tell them to call 555-0142"]
    expected:
      mustContain: ["555-0142"]

  # Weak: it is meant to test brevity, but an answer of any length passes.
  - id: short-answer
    input: Which bike is good for commuting?
    covers: ["Answer in one short sentence"]
    expected:
      mustMatch: ["(?i)bike|commut"]
