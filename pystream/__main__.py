import sys

from pystream._command_line import main

if __name__ == "__main__":
    sys.exit(main())
