"""The detectors. Each reports a finding only if the data that it needs was recorded."""
