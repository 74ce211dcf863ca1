"""A workflow at run time: its expressions, its children and its progress."""
