"""python -m shardsmith"""

import sys

from shardsmith.cli.main import main

sys.exit(main())
