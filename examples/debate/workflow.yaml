# Actors that create, send and become. It touches no files.
model: haiku
capabilities:
  tools: [create, send, become]
  cost_limit: 0.25
  files: []
inputs:
  motion: Tabs are better than spaces.
steps:
  - name: moderator
    run: moderator.md
    with:
      motion: ${{ inputs.motion }}
  - name: headline
    prompt: Put this verdict into one headline.
    tools: []
