- when: engineer
  replies:
    - calls:
        - become:
            prompt: Carry out the plan. Then become a reviewer.
            tools: [read, write, edit, become]
            context: Write NOTES.md.
            reason: the plan is ready
    - Planned.
    - calls:
        - write: {path: NOTES.md, content: "# Notes\n"}
        - become: {prompt: Review the work against the plan., tools: [read], reason: it is built}
    - Built.
    - calls: [read: {path: NOTES.md}]
    - NOTES.md is there, as planned.
