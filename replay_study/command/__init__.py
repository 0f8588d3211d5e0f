"""The command line: it ties planning, execution and the store together, and talks to the user."""
