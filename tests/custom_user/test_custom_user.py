import subprocess
import sys


def test_everything_works_under_a_custom_user_model():
    line = [sys.executable, "manage.py", "test", "tests.custom_user.cases", "--noinput"]
    done = subprocess.run([*line, "--settings", "tests.custom_user.settings"], capture_output=True)
    assert (done.returncode, b"Ran 2 tests" in done.stderr) == (0, True), done.stderr.decode()
