"""What `glob` and `grep` share. Its libraries are slow to import."""
