"""One folder for each feature, with its operations, queries, wording, terminal output and pages."""
