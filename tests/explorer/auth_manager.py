"""Airflow's simple auth manager has no permissions for single DAGs. This one has, as FAB's and Keycloak's do."""

from airflow.api_fastapi.auth.managers.simple.simple_auth_manager import SimpleAuthManager

READABLE = {"shopkeeper": {"shop"}, "outsider": set()}


class PerDagAuthManager(SimpleAuthManager):
    def is_authorized_dag(self, *, user, details=None, **request):
        if user.username in READABLE and details and details.id and details.id not in READABLE[user.username]:
            return False
        return super().is_authorized_dag(user=user, details=details, **request)
