- when: research
  replies:
    - calls: [glob: {pattern: "*"}]
    - There is no CHANGELOG.md yet.
- when: implement
  replies:
    - calls: [write: {path: CHANGELOG.md, content: "# Changelog\n"}]
    - Added CHANGELOG.md.
