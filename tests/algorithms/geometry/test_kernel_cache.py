import shutil
import subprocess
import sys
from pathlib import Path

import closedform

KERNEL_SOURCE = """
from closedform.algorithms.geometry.kernel_cache import compile_kernel
from closedform.algorithms.geometry.random_streams import draw_uniform

@compile_kernel
def draw_first(streams):
    return draw_uniform(streams, 0)
"""


def test_change_to_inlined_source_invalidates_the_kernel_cache(tmp_path):
    package = shutil.copytree(Path(closedform.__file__).parent, tmp_path / "closedform")
    (tmp_path / "kernel.py").write_text(KERNEL_SOURCE)
    program = "import numpy as np, kernel; print(kernel.draw_first(np.zeros(1, np.uint64)))"

    def run_kernel():
        return float(subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path))

    before, streams_path = run_kernel(), package / "algorithms" / "geometry" / "random_streams.py"
    streams_path.write_text(streams_path.read_text().replace("2.0**-52", "2.0**-53"))
    assert run_kernel() == before / 2
