"""One module for each subcommand.

Each imports what it needs when it runs, so help and refusals come at once.
"""
