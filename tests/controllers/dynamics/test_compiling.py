import os
import subprocess
import sys

PROGRAM = """
import logging
import numpy as np
from armbridge_controllers.dynamics.kernels.compiling import OUTPUT, kernel

@kernel(OUTPUT)
def fill(out):
    out[0] = 7.0
    return True

logging.basicConfig(level=logging.INFO)
out = np.zeros(1)
fill()(out)
print(out[0])
"""


def test_kernels_compile_once_with_a_message_even_where_the_source_folder_cannot_be_written(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "__pycache__").touch()  # Unlike permissions, a file in the way stops even root.
    environment = os.environ | dict.fromkeys(["XDG_CACHE_HOME", "HOME"], str(tmp_path / "user"))
    environment.pop("NUMBA_CACHE_DIR", None)
    first, second = (
        subprocess.run([sys.executable, program], env=environment, capture_output=True, text=True, check=True)
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "7.0\n"
    assert "Compiling" in first.stderr
    assert "Compiling" not in second.stderr
