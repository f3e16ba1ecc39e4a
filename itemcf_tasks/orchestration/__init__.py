"""The Airflow operator, its trigger form, and the local stack."""
