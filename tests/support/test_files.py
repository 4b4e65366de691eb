import os
import stat
import subprocess
import sys

import pytest

from minigraph.support.files import atomic_write

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pipes and SIGKILL")

WRITER = """if True:
    import os, sys
    from minigraph.support.files import atomic_write
    for turn in range(int(sys.argv[2])):
        if not os.fork():
            with atomic_write(sys.argv[1].format(turn)) as file:
                file.write(b"new")
                if sys.argv[3:]:
                    file.flush()
                    os.kill(os.getpid(), 9)
            os._exit(0)
        os.wait()
"""


def test_killed_writers_leave_nothing_that_piles_up(tmp_path):
    subprocess.run([sys.executable, "-c", WRITER, tmp_path / "m-{}", "20", "kill"], check=True)
    assert len(os.listdir(tmp_path)) == 1
    with atomic_write(tmp_path / "good") as file:
        file.write(b"whole")
    assert os.listdir(tmp_path) == ["good"]


def test_a_save_in_progress_is_not_taken_for_a_leftover(tmp_path):
    with atomic_write(tmp_path / "slow") as slow:
        slow.write(b"begun")
        slow.flush()
        with atomic_write(tmp_path / "quick") as quick:
            quick.write(b"done")
    assert {x.name: x.read_bytes() for x in tmp_path.iterdir()} == {
        "slow": b"begun",
        "quick": b"done",
    }


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with atomic_write(pipe) as file:
            file.write(b"model")
        assert reader.read() == b"model"
    assert stat.S_ISFIFO(pipe.stat().st_mode)


def test_standard_output_that_appends_to_a_file(tmp_path):
    (log := tmp_path / "log").write_bytes(b"old ")
    with open(log, "ab") as output:
        subprocess.run([sys.executable, "-c", WRITER, "/dev/fd/1", "1"], stdout=output, check=True)
    assert log.read_bytes() == b"old new"


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(IsADirectoryError), atomic_write(tmp_path) as file:
        file.write(b"model")
