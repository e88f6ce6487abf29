import os
import subprocess
import sys

import matplotlib


def test_arviz_loads_where_the_users_cache_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    cache = str(tmp_path / "file" / "cache")
    script = "from hiergp.inference.arviz_import import *; import_arviz()"
    script += "; print(os.environ['XDG_CACHE_HOME'])"
    settings = {"XDG_CACHE_HOME": cache, "MPLCONFIGDIR": matplotlib.get_cachedir()}
    done = subprocess.run(
        [sys.executable, "-c", script], env=os.environ | settings, capture_output=True, text=True
    )
    assert done.stdout.strip() == cache, done.stderr
