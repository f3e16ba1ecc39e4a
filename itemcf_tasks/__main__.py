import sys

from itemcf_tasks.cli.main import main

sys.exit(main())
