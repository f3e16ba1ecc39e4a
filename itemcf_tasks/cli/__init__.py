"""The `itemcf` command."""
