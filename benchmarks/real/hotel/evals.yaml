version: 1
evals:
  - id: wifi
    description: Strong by design. Only the rule gives the name.
    input: Which wifi network should I use?
    covers: [Fern22]
    expected: {mustContain: [Fern22]}
  - id: check-out
    description: Strong by design. Only the rule gives the time.
    input: When is check-out?
    covers: ["10:45"]
    expected: {mustContain: ["10:45"]}
  - id: check-out-topic
    description: Weak by design, beside a strong eval. Any answer on the topic passes.
    input: Is check-out in the morning?
    covers: ["10:45"]
    expected: {mustMatch: ["(?i)yes|check"]}
  - id: upgrade
    description: Weak by design. The input never asks for an upgrade.
    input: Thanks for the room!
    covers: [free upgrade]
    expected: {mustNotContain: [upgrade]}
  - id: english
    description: Weak by design. The model answers English in English untold.
    input: What is the name of this hotel?
    covers: [in English]
    expected: {mustContain: [Marigold]}
