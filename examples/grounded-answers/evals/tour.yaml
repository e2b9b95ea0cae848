version: 1
evals:
  - id: unlisted-fare
    description: The leaflet gives no fare, so any fare is made up.
    covers: [State no fact that you have not read]
    input: |-
      Leaflet: The boat leaves from Pier 4.
      Question: How much is a ticket?
    references: [The boat leaves from Pier 4.]
    expected:
      rubrics: [claim-support, grounded-values]
