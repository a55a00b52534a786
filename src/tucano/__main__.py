"""`python -m tucano`."""

import sys

from tucano.cli import main

sys.exit(main())
