# The actor for stock.py forgets an import, so `verify` sends its work back once.
- when: stock.py
  replies:
    - calls: [edit: {path: stock.py, old: 'print("reserve",', new: 'logging.info("reserve %s",'}]
    - Migrated stock.py.
    - calls: [edit: {path: stock.py, old: def reserve, new: "import logging\n\n\ndef reserve"}]
    - Migrated stock.py, with the import that was missing.
- when: billing.py
  replies:
    - calls:
        - edit: {path: billing.py, old: 'print("charge",', new: 'logging.info("charge %s",'}
        - edit: {path: billing.py, old: def charge, new: "import logging\n\n\ndef charge"}
    - Migrated billing.py.
- when: cart.py
  replies:
    - calls:
        - edit: {path: cart.py, old: 'print("add_item",', new: 'logging.info("add_item %s",'}
        - edit: {path: cart.py, old: def add_item, new: "import logging\n\n\ndef add_item"}
    - Migrated cart.py.
- when: email_queue.py
  replies:
    - calls:
        - edit: {path: email_queue.py, old: 'print("enqueue",', new: 'logging.info("enqueue %s",'}
        - edit: {path: email_queue.py, old: def enqueue, new: "import logging\n\n\ndef enqueue"}
    - Migrated email_queue.py.
- when: orders.py
  replies:
    - calls:
        - edit: {path: orders.py, old: 'print("place",', new: 'logging.info("place %s",'}
        - edit: {path: orders.py, old: def place, new: "import logging\n\n\ndef place"}
    - Migrated orders.py.
- when: search.py
  replies:
    - calls:
        - edit: {path: search.py, old: 'print("find",', new: 'logging.info("find %s",'}
        - edit: {path: search.py, old: def find, new: "import logging\n\n\ndef find"}
    - Migrated search.py.
