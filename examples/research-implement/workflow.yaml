# agentd run examples/research-implement/workflow.yaml --input goal="Add a changelog."
inputs:
  goal: null
capabilities:
  cost_limit: 2
steps:
  - name: research
    run: research.md
    with: {goal: "${{ inputs.goal }}"}
  - name: implement
    run: implement.md
    with: {goal: "${{ inputs.goal }}"}
