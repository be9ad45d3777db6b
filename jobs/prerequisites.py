"""What must be on the machine besides our Python packages."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from oncorisk.core.errors import UsageError

_OLDEST_JAVA = 17


def require_java() -> int:
    """Return the major version of the Java that Spark will use."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which(Path(home, "bin", "java") if home else "java")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr if java else ""
    found = re.search(r'version "(\d+)', banner)
    if not found or int(found[1]) < _OLDEST_JAVA:
        raise UsageError(
            f"Java {_OLDEST_JAVA} or later was not found {'in JAVA_HOME' if home else 'on the PATH'}: "
            "install it with `sudo apt install default-jre-headless` or `brew install openjdk@17`."
        )
    return int(found[1])


def is_submitted() -> bool:
    """Whether `spark-submit` started this process, and so has started and configured Spark's JVM."""
    return "PYSPARK_GATEWAY_PORT" in os.environ
