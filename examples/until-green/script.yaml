- when: Use + in add.
  replies:
    - calls: [edit: {path: calc.py, old: a // b, new: "(a + b)"}]
    - It adds now.
- when: act on it
  replies:
    - calls: [edit: {path: calc.py, old: a - b, new: a // b}]
    - I changed the operator.
- when: The tests have failed
  replies: ['{"approved": false, "notes": "Use + in add."}']
- when: The tests have completed
  replies: ['{"approved": true, "notes": "The tests pass."}']
