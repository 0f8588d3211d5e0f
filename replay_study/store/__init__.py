"""The study folder: its format, writing to it and reading from it. See docs/store.md."""
