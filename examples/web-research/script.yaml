- when: researcher
  replies:
    - calls: [fetch: {url: "https://example.com/"}]
    - It is a domain that is reserved for examples.
