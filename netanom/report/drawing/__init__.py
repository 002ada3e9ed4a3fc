"""From plots to files: the layout of panels, and the fonts."""
