"""The command line. Each command imports its library code only when it runs."""
