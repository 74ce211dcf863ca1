# Reviews every Python file that git tracks, twenty at a time, and merges the findings.
capabilities:
  cost_limit: 10
  files: [{path: ., mode: read-only}]
steps:
  - name: files
    shell: git ls-files '*.py'
  - name: review
    run: review.md
    for_each: ${{ steps.files.result }}
    max_parallel: 20
    retries: 1
    on_failure: continue
  - name: merge
    prompt: >
      Merge these reviews into one report, worst finding first. Say once what was found in
      several files, and list any file whose review failed.
    tools: []
