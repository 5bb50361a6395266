import subprocess
import sys

import pytest


@pytest.mark.slow
@pytest.mark.parametrize("site", ["tests.custom_user", "tests.bare_user"])
def test_everything_works_under_a_custom_user_model(site):
    line = [sys.executable, "manage.py", "test", f"{site}.cases", "--noinput"]
    done = subprocess.run([*line, "--settings", f"{site}.settings"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Ran 2 tests" in done.stderr
