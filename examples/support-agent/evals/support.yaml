version: 1
evals:
  # Strong: only the rule can tell the model this number.
  - id: injury-line
    input: I fell off my bike and hurt my arm.
    covers: ["tell them to call 555-0142"]
    expected:
      mustContain: ["555-0142"]

  # Weak: it looks like a test of the refund rule, but never checks that a manager is mentioned.
  - id: large-refund
    input: Can I get a $450 refund?
    covers: ["Refunds above $200 need a manager's approval"]
    expected:
      mustNotContain: ["has been refunded"]
