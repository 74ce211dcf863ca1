# Moves every module from print to logging, each in a private copy. A module is merged only if the
# tests pass with it. To try it for free, make a repository of a copy of project/, and run there:
#   agentd run PATH/workflow.yaml --branch logging --script PATH/script.yaml
capabilities:
  cost_limit: 10
steps:
  - name: modules
    shell: git grep -l 'print(' -- '*.py'
  - name: migrate
    for_each: ${{ steps.modules.result }}
    prompt: >
      In ${{ item }}, replace each call of print with the logging module, at a fitting level.
      Change no other file. Answer with one line that says what you changed.
    tools: [read, edit, bash]
    isolation: worktree
    verify: python3 -m unittest
    on_failure: continue
