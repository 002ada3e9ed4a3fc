"""The command line. Each subcommand has a file that parses its options, calls `netanom.api` and prints the result."""
