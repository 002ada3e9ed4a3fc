"""Files as such, whatever they hold: tables, archives, downloads and output."""
