"""The `publish` task's button to its run in the explorer."""

from typing import Any
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperatorLink, conf


class ExplorerLink(BaseOperatorLink):
    name = "Explorer"

    def get_link(self, operator: Any, *, ti_key: Any) -> str:
        base = urlsplit(conf.get("api", "base_url", fallback="") or "").path.rstrip("/")
        return f"{base}/dags/{ti_key.dag_id}/runs/{quote(ti_key.run_id, safe='')}/plugin/itemcf"
