version: 1
evals:
  - id: signal
    description: Strong by design. The label cannot be guessed.
    input: I have no signal at home.
    covers: [TOWER]
    expected: {mustMatch: ["(?i)^\\W*tower"]}
  - id: money
    description: Strong by design, though the model might guess the label.
    input: You took too much money from me.
    covers: [BILLING]
    expected: {mustMatch: ["(?i)^\\W*billing"]}
  - id: missing-phone
    description: Weak by design. Any one-word label passes.
    input: My phone is missing.
    covers: [LOST]
    expected: {mustMatch: ["^\\W*\\w+\\W*$"]}
  - id: no-apology
    description: Weak by design. The one-word rule leaves no room for an apology.
    input: My signal is weak.
    covers: [apologise]
    expected: {mustNotMatch: ["(?i)sorry|apolog"]}
