"""Records, attribute names, ids and W3C headers. No I/O."""
