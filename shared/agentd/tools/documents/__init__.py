"""Files and pages as a model reads them. The parsers are slow to import."""
