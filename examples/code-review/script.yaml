- when: merge
  replies: ["calc.py:2 subtracts where it should add."]
- when: test_calc.py
  replies: ['{"file": "test_calc.py", "findings": []}']
- when: calc.py
  replies:
    - calls: [read: {path: calc.py}]
    - '{"file": "calc.py", "findings": ["2: subtracts where it should add"]}'
