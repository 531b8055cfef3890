"""What a run spent needlessly. docs/waste.md gives the method."""
