"""`spanbook show`: one run's tree, waterfall and spans."""
