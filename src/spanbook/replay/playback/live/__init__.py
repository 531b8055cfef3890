"""A replay that goes on with the real model once the program departs from its recording."""
