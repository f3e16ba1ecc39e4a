"""The pages and JSON routes inside Airflow's UI."""
