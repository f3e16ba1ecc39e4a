"""The button that leads from the `publish` task to its run in the explorer."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf


class ExplorerLink(BaseOperatorLink):
    name = "Explorer"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        base_url = conf.get("api", "base_url", fallback="") or ""
        prefix = urlsplit(base_url).path.rstrip("/")
        run_id = quote(ti_key.run_id, safe="")
        return f"{prefix}/dags/{ti_key.dag_id}/runs/{run_id}/plugin/itemcf"
