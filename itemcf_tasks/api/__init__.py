"""What the commands, the DAG and Python programs do with itemcf."""
