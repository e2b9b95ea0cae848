# `verify` can do without this line: it then takes the prompt from the suite's requests.
prompt: assistant.py

# Replays SmolLM2-1.7B, so it fits only this prompt and these tests. `type: local` runs that model itself.
provider:
  type: fixture
  recordings: recordings.json
  maxTokens: 64

generate:
  casesPerRule: 1
