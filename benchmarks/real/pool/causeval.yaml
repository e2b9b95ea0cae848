prompt: prompt.md
evals: [evals.yaml]
provider: {type: local, model: HuggingFaceTB/SmolLM2-1.7B-Instruct, temperature: 0, maxTokens: 28}
