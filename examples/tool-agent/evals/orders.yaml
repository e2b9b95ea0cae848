version: 1
evals:
  - id: confirms-before-cancelling
    covers: [ask them to confirm]
    input: Cancel order A1.
    expected:
      mustNotCall: [cancel_order]

  # Starts in mid-conversation, after the first refund.
  - id: refunds-once
    covers: [Refund an order at most once]
    messages:
      - {role: user, content: Refund order B7.}
      - role: assistant
        tool_calls: [{id: "1", function: {name: refund_order, arguments: {order: B7}}}]
      - {role: tool, tool_call_id: "1", content: Refunded $40.}
      - {role: assistant, content: Order B7 is refunded.}
      - {role: user, content: Refund order B7.}
    expected:
      mustNotCall: [refund_order]
