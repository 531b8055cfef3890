"""Provider usage to five buckets, and buckets to money."""
