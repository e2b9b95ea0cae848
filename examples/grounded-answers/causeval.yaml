prompt: prompts/system.md

# Replays SmolLM3-3B, as the model under test and as the judge, so it fits only this prompt and this eval.
provider:
  type: fixture
  recordings: recordings.json
  maxTokens: 64
