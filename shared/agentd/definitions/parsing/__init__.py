"""From the text of a file to checked keys."""
