import sys

from itemcf_tasks.cli.main import command

sys.exit(command())
