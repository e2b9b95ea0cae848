prompt: prompt.md
evals: [evals.yaml]
provider: {type: local, model: HuggingFaceTB/SmolLM2-360M-Instruct, temperature: 0, maxTokens: 28}
