prompt: prompt.md
evals: [evals.yaml]
provider:
  type: local
  temperature: ${TEMPERATURE:-0.7}
  maxTokens: 48
