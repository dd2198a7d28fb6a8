"""The commands. Each is a module that is imported only when it runs."""
