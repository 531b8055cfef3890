"""What runs inside the traced program. Nothing here may raise into it or change what it does."""
