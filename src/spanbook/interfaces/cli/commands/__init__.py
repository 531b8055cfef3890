"""Each module adds its commands to the parser. It imports queries only when one of them runs, to start quickly."""
