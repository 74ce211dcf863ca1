- when: reviewer
  replies: ['{"problems": ["A function has no test."]}']
- when: editor
  replies: ["Every file has a function with no test."]
