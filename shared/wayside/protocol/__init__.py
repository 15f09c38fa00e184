"""The fleet file, the envelope and each role's state machine. Nothing here does I/O or reads a clock."""
