"""The watcher: mirrors events to files, folds them into a tree, and draws it."""
