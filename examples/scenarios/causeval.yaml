prompt: prompts/system.md
