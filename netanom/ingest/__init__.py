"""From measured traffic, wherever it is kept, to a recording."""
