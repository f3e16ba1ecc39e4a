"""`itemcf serve`, and the JSON routes that it shares with the explorer."""
