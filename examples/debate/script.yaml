- when: moderator
  replies:
    - delay: 0.5
      calls:
        - create: {name: pro, task: "Argue for tabs. Send me one sentence, wait, then rebut."}
        - create: {name: con, task: "Argue for spaces. Send me one sentence, wait, then rebut."}
        - wait:
    - calls:
        - send: {to: $child2, payload: "Pro says: tabs let every reader choose a width."}
        - wait:
    - calls:
        - send: {to: $child1, payload: "Con says: spaces look the same in every tool."}
        - wait:
    - calls:
        - become: {prompt: You are an impartial judge., tools: [], reason: both sides have spoken}
    - The debate is closed.
    - delay: 0.8
      text: Both sides want code that reads well, and a formatter gives them that.
- when: pro
  replies:
    - delay: 0.6
      calls:
        - send: {to: $parent, payload: Tabs let every reader choose a width.}
        - wait:
    - {delay: 0.6, text: Looking the same is no help to those who need it to look different.}
- when: con
  replies:
    - delay: 1.2
      calls:
        - send: {to: $parent, payload: Spaces look the same in every tool.}
        - wait:
    - {delay: 0.6, text: A chosen width breaks every aligned comment.}
- when: headline
  replies:
    - {delay: 0.3, text: Formatter Wins Tabs-and-Spaces Debate}
