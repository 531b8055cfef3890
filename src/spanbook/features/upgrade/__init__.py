"""`spanbook migrate` and `reanalyze`: bring an earlier release's store up to date."""
