import os
from importlib.util import find_spec

# The emulator needs the PTX that Triton compiles, and Triton's interpreter makes none.
if find_spec("triton") is None or os.environ.get("TRITON_INTERPRET") == "1":
    collect_ignore_glob = ["test_*.py"]
