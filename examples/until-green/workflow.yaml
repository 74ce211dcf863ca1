# agentd run examples/until-green/workflow.yaml --input goal="Make the tests pass."
inputs:
  goal: null
  tests: python -m pytest -q
steps:
  - name: rounds
    run: round.yaml
    with:
      goal: ${{ inputs.goal }}
      tests: ${{ inputs.tests }}
    until: ${{ steps.rounds.result.approved }}
    max_rounds: 4
