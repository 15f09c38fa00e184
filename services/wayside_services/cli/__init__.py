"""The `wayside` command. Modules here import heavy libraries inside commands, so that start-up is quick."""
