import sys

from pystream._tools.command_line import main

if __name__ == "__main__":
    sys.exit(main())
