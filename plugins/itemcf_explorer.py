"""Registers the explorer with Airflow."""
