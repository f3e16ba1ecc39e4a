"""Registers the explorer with Airflow."""

from airflow.plugins_manager import AirflowPlugin

from itemcf_tasks.explorer import plugin


class ExplorerPlugin(AirflowPlugin):
    name = "itemcf"
    fastapi_apps = plugin.APPS
    external_views = plugin.VIEWS
