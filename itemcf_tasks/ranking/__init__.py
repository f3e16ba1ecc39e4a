"""From histories to lists: scoring rules, business rules and fill, and how good the lists are."""
