"""The demo. Only `project.demo.settings` installs it."""
