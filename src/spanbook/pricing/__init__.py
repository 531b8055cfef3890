"""Reads providers' usage objects into five token buckets, and prices them."""
