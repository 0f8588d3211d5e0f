"""The built-in ideas, written as a user would write them. Copy one to start your own."""
