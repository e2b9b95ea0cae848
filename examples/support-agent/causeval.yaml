prompt: prompts/system.md
evals: ["evals/**/*.yaml"]

# Replays answers recorded from the embedded model, so it fits only this prompt and these evals.
provider:
  type: fixture
  recordings: recordings.json
  maxTokens: 48

# For your own prompt, test the model that you ship:
#
# provider:
#   type: openai               # or anthropic, ollama, compatible (with baseURL), local (no key)
#   model: ${CAUSEVAL_MODEL}
