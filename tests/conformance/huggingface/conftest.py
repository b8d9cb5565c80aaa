"""`datasets` reads these when imported: it stays off the network, and out of the home folder."""

import atexit
import os
import shutil
import tempfile

os.environ["HF_HUB_OFFLINE"] = os.environ["HF_DATASETS_OFFLINE"] = "1"
os.environ["HF_HOME"] = tempfile.mkdtemp(prefix="huggingface-")
atexit.register(shutil.rmtree, os.environ["HF_HOME"], ignore_errors=True)
