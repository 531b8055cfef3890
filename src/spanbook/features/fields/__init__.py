"""The fields that runs can be filtered, grouped and sorted by."""
