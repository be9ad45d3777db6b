import signal
import subprocess
import sys

import pytest

from oncorisk.jobs.reaper import reaping


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_only_those_who_write_in_the_folder_are_ended(tmp_path):
    (ours := tmp_path / "ray").mkdir()
    with (
        (ours / "log").open("w") as written,
        (ours / "log").open() as read,
        (tmp_path / "ray.log").open("w") as beside,
    ):
        with reaping(ours):
            files = (written, read, beside)
            writer, *others = [subprocess.Popen(["sleep", "600"], pass_fds=[each.fileno()]) for each in files]
        for each in others:
            each.terminate()
    assert [each.wait() for each in (writer, *others)] == [-signal.SIGKILL, -signal.SIGTERM, -signal.SIGTERM]
    assert not ours.exists()
