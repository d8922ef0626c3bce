"""The same as `polar-swipt suite`."""

import sys

from agents.experiments.cli import main

if __name__ == "__main__":
    sys.exit(main(["suite", *sys.argv[1:]]))
