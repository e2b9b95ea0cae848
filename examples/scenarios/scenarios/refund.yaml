id: refund
claim: A refund request is filed with a reply that sends it to billing.
extends: ../profiles/helpdesk.yaml
steps:
  - name: open a ticket
    run: helpdesk open "I want a refund."
    expect:
      - { exitCode: 0 }
    capture: { ticket: "json:$.id" }
  - name: read it back
    run: helpdesk show ${captures.ticket}
    expect:
      - { exitCode: 0 }
      - { fileExists: "tickets/${captures.ticket}" }
      - { stdoutContains: billing@example.com }
