"""Turns an Airflow connection into the URL of a database."""

from urllib.parse import quote, urlencode

from airflow.sdk import BaseHook

from itemcf_tasks.errors import ItemcfError


def database_url(connection_id: str) -> str:
    connection = BaseHook.get_connection(connection_id)
    if connection.conn_type == "sqlite":
        return f"sqlite:///{connection.host}"
    if connection.conn_type not in ("postgres", "postgresql"):
        raise ItemcfError(
            f"the connection {connection_id!r} is of type {connection.conn_type}, but it must be postgres or sqlite"
        )
    options = {
        "host": connection.host,
        "port": connection.port,
        "dbname": connection.schema,
        "user": connection.login,
        "password": connection.password,
    }
    for name, value in connection.extra_dejson.items():
        if name.startswith("ssl") or name == "options":
            options[name] = value
    given = {name: value for name, value in options.items() if value}
    return "postgresql://?" + urlencode(given, quote_via=quote)
