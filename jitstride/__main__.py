"""Run the command line: `python -m jitstride`."""

import sys

from jitstride._cli.main import main

if __name__ == "__main__":
    sys.exit(main())
