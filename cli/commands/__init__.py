"""A file for each command. It imports what it needs when it runs, so that `--help` stays quick."""
