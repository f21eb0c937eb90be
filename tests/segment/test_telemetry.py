import os
import subprocess
import sys

import pytest

from skies import saved, sky

# Prints the switch at the moment that onnxruntime is asked for, and never lets it load.
WATCH = """
import os, sys

class Watch:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Watch())
"""
RUN = "import hetufinder; hetufinder.process_image('field.fits', quiet=True)"
WORKER = "from hetufinder.segment.backends import load_backend; load_backend(None)"


@pytest.mark.parametrize(
    ("script", "given", "expected"), [(RUN, None, "1"), (WORKER, None, "1"), (RUN, "0", "0")]
)
def test_telemetry_is_off_before_onnxruntime_loads_unless_the_user_chose(script, given, expected):
    saved(sky())
    environment = dict(os.environ)
    del environment["ORT_DISABLE_TELEMETRY"]
    if given is not None:
        environment["ORT_DISABLE_TELEMETRY"] = given
    done = subprocess.run(
        [sys.executable, "-c", WATCH + script], env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == expected, done.stderr
