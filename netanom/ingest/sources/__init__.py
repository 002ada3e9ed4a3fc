"""Where traffic comes from, other than the user's own files."""
