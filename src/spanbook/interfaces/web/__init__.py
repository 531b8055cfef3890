"""The pages, and the single files that a run or a diagnosis is exported as."""
