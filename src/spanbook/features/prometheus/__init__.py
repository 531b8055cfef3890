"""The counters and histograms that `/metrics` serves."""
