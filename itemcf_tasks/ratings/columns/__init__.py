"""Which column is the user, the item, the value, the time and the event type."""
