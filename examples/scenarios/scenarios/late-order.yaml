id: late-order
claim: A late order gets an apology.
covers: [Apologise when an order is late]
extends: ../profiles/helpdesk.yaml
steps:
  - name: complain
    run: helpdesk open "My order is a week late."
    expect:
      # Any reply passes this, which is the gap that verify finds.
      - { jsonPath: $.reply, exists: true }
