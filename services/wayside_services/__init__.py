"""The Wayside services, the testbed and the command line."""
