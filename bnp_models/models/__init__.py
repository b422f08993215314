"""Model factories, one to a file, and the builder that they share."""
