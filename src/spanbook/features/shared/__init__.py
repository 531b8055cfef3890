"""What features are built from: filters, metrics, formatting, terminal output and pages."""
