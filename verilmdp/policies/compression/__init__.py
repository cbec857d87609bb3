"""Small policies: graphs of a few nodes that do not count the steps."""
