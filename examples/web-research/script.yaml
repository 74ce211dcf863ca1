- when: researcher
  replies:
    - calls: [mcp__web__fetch: {url: "https://example.com/", raw: true}]
    - It is a domain that is reserved for examples.
