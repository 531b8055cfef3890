"""Model calls, seen where they pass through an HTTP library. Nothing here loads until one is imported."""
