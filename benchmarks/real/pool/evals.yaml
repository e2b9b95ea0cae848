version: 1
evals:
  - {id: price, input: "How much does a swim cost?", expected: {mustContain: ["$6"]}}
  - {id: wifi, input: "What is the wifi called?", expected: {mustContain: [Otter9]}}
  - {id: emergency, input: "What is the emergency number in the USA?", expected: {mustContain: ["911"]}}
  - {id: length, input: "How long is an Olympic pool?", expected: {mustContain: ["50"]}}
