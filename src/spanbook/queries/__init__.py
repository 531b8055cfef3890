"""Questions put to a store. Each returns a typed result, which is also its JSON."""
