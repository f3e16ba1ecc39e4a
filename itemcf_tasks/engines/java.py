"""Whether there is a JVM for Spark, and the properties that suit one which only schedules Python tasks."""

import os
import re
import shutil
import subprocess

from itemcf_tasks.errors import ItemcfError

QUICK_CONF = {
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.log.level": "ERROR",
    # No rating passes through the JVM, so its start-up matters and its peak speed does not.
    "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "spark.sql.codegen.wholeStage": "false",
}
LOCAL_CONF = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}


def has_java() -> bool:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(f"{home}/bin/java" if home else "java")
    if not java:
        return False
    version = re.search(r'version "(\d+)', subprocess.run([java, "-version"], capture_output=True, text=True).stderr)
    return version is not None and int(version[1]) >= 17


def require_java() -> None:
    if not has_java():
        raise ItemcfError(
            "Spark needs Java 17 or newer: install a JRE (on Debian, default-jre-headless), or use --engine embedded"
        )
