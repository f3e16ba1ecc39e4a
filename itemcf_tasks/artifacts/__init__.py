"""What jobs hand to each other. Each artifact says what it holds, loads it, and shows it as rows."""
