inputs:
  goal: null
  tests: null
steps:
  - name: implement
    prompt: |
      ${{ inputs.goal }}
      If there is a last_result, it is the review of your last try: act on it.
    tools: [read, write, edit, glob, grep, bash]
  - name: test
    shell: sh -c "$TESTS"
    env: {TESTS: "${{ inputs.tests }}"}
    timeout: 10m
    on_failure: continue
  - name: review
    needs: [implement, test]
    prompt: |
      The goal was: ${{ inputs.goal }}
      The tests have ${{ steps.test.status }}. Approve only if they completed, the change reaches
      the goal, and no test was weakened. Otherwise say what to do next.
    tools: [read, glob, grep]
    output_schema:
      type: object
      required: [approved, notes]
      properties:
        approved: {type: boolean}
        notes: {type: string}
