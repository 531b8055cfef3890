"""One module for each model API: how to read its requests and its replies."""
