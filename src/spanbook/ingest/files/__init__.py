"""Files to records. What comes out of here has been through its dialect, but is not yet redacted."""
