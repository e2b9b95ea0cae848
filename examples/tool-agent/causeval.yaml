prompt: prompts/system.md

# Replays answers recorded from SmolLM3-3B, so it fits only this prompt, these tools and these evals.
provider:
  type: fixture
  recordings: recordings.json
  maxTokens: 128

tools:
  - type: function
    function:
      name: cancel_order
      description: Cancel an order.
      parameters: &order {type: object, properties: {order: {type: string}}}
  - type: function
    function:
      name: refund_order
      description: Refund an order.
      parameters: *order

simulation:
  max_iterations: 3
  tool_overrides:
    cancel_order: Cancelled.
    refund_order: Refunded $40.
