"""Item-based collaborative filtering: Mahout's jobs, on Spark or embedded."""
